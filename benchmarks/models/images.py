"""Classifiers, detectors, segmenters and generators of images and video."""

from typing import Any

from benchmarks.models.parts import F, Input, Model, Pick, conv, data, leaky, normed
from mxnet.gluon import loss, nn

_POINT, _SQUARE = (1, 1), (3, 3)


def _images(pick: Pick, batches: tuple[int, ...], sides: tuple[int, ...]) -> Input:
    return Input((pick(*batches), 3, *[pick(*sides)] * 2))


def _resnet50(x: Any, groups: int = 1, is_dilated: bool = False) -> Any:
    """With groups it is ResNeXt. Dilated, its last two stages keep their resolution."""
    x = nn.MaxPool2D(3, 2, 1)(normed(x, 64, (7, 7), 2))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width, filters = (128 if groups > 1 else 64) << stage, 256 << stage
        dilation = max(1, 2**stage // 2) if is_dilated else 1
        for block in range(blocks):
            stride = 2 if stage and not block and dilation == 1 else 1
            y = normed(normed(x, width, _POINT), width, _SQUARE, stride, dilation, groups=groups)
            shortcut = x if block else normed(x, filters, _POINT, stride, then=None)
            x = F.relu(normed(y, filters, _POINT, then=None) + shortcut)
    return x


def resnext(pick: Pick) -> Model:
    features = nn.GlobalAvgPool2D()(_resnet50(data(), groups=32))
    return Model(nn.Dense(1000)(features), [_images(pick, (1, 2, 3), (192, 224, 256))])


def efficientnet(pick: Pick) -> Model:
    x, channels = normed(data(), 32, _SQUARE, 2, then=nn.Swish()), 32
    stages = zip((16, 24, 40, 80, 112, 192, 320), (1, 2, 2, 3, 3, 4, 1), (3, 3, 5, 3, 5, 5, 3))
    for (filters, blocks, side), stride in zip(stages, (1, 2, 2, 2, 1, 2, 1)):
        for block in range(blocks):
            wide = channels if filters == 16 else 6 * channels
            y = x if filters == 16 else normed(x, wide, _POINT, then=nn.Swish())
            y = normed(y, wide, (side, side), 1 if block else stride, groups=wide, then=nn.Swish())
            squeezed = nn.Swish()(conv(nn.GlobalAvgPool2D()(y), channels // 4, _POINT))
            y = F.broadcast_mul(y, F.sigmoid(conv(squeezed, wide, _POINT)))
            y = normed(y, filters, _POINT, then=None)
            x, channels = x + y if block else y, filters
    features = nn.GlobalAvgPool2D()(normed(x, 1280, _POINT, then=nn.Swish()))
    return Model(nn.Dense(1000)(features), [_images(pick, (1, 2, 4), (224, 240, 260))])


def googlenet(pick: Pick) -> Model:
    def relu(x: Any, filters: int, side: int, stride: int = 1) -> Any:
        return conv(x, filters, (side, side), stride, activation="relu")

    x = F.LRN(nn.MaxPool2D(3, 2, 1)(relu(data(), 64, 7, 2)), nsize=5)
    x = F.LRN(relu(relu(x, 64, 1), 192, 3), nsize=5)
    for stage in (
        [(64, 96, 128, 16, 32, 32), (128, 128, 192, 32, 96, 64)],
        [
            *[(192, 96, 208, 16, 48, 64), (160, 112, 224, 24, 64, 64)],
            *[(128, 128, 256, 24, 64, 64), (112, 144, 288, 32, 64, 64)],
            (256, 160, 320, 32, 128, 128),
        ],
        [(256, 160, 320, 32, 128, 128), (384, 192, 384, 48, 128, 128)],
    ):
        x = nn.MaxPool2D(3, 2, 1)(x)
        for point, before3, by3, before5, by5, pooled in stage:
            wide = relu(relu(x, before3, 1), by3, 3), relu(relu(x, before5, 1), by5, 5)
            x = F.concat(relu(x, point, 1), *wide, relu(nn.MaxPool2D(3, 1, 1)(x), pooled, 1))
    images = _images(pick, (4, 6, 8), (128, 144, 160))
    output = F.SoftmaxOutput(nn.Dense(1000)(nn.GlobalAvgPool2D()(x)), name="softmax")
    return Model(output, [images], Input(images.shape[:1], 1000))


def ssd(pick: Pick) -> Model:
    """On MobileNet, up to the boxes that survive suppression."""
    x, channels, levels = normed(data(), 32, _SQUARE, 2), 32, []
    for number, filters in enumerate((64, 128, 128, 256, 256, *[512] * 6, 1024, 1024)):
        stride = 2 if number and filters > channels else 1
        x = normed(normed(x, channels, _SQUARE, stride, groups=channels), filters, _POINT)
        channels = filters
        levels += [x] * (number in (10, 12))
    for filters in (512, 256, 256, 128):
        levels.append(normed(normed(levels[-1], filters // 2, _POINT), filters, _SQUARE, 2))

    def head(numbers: int) -> Any:
        maps = (conv(level, 6 * numbers, _SQUARE).transpose((0, 2, 3, 1)) for level in levels)
        return F.concat(*map(F.flatten, maps))

    priors = [
        F.contrib.MultiBoxPrior(x, sizes=(i / 7, (i + 0.5) / 7), ratios=(1, 2, 0.5, 3, 1 / 3))
        for i, x in enumerate(levels, 1)
    ]
    scores = F.softmax(head(21).reshape((0, -1, 21)).transpose((0, 2, 1)), axis=1)
    boxes = F.contrib.MultiBoxDetection(scores, head(4), F.concat(*priors), nms_topk=400)
    return Model(F.Group([scores, boxes]), [_images(pick, (1, 2), (300, 384, 416, 512))])


def yolo(pick: Pick) -> Model:
    """YOLOv3-tiny, against targets that are ready."""
    x = data()
    for filters in (16, 32, 64, 128, 256):
        fine = normed(x, filters, _SQUARE, then=leaky)
        x = nn.MaxPool2D()(fine)
    for filters, kernel in ((512, _SQUARE), (1024, _SQUARE), (256, _POINT)):
        x = normed(x, filters, kernel, then=leaky)
    grown = F.UpSampling(normed(x, 128, _POINT, then=leaky), scale=2, sample_type="nearest")
    levels = (x, 512), (F.concat(grown, fine), 256)
    heads = (conv(normed(y, filters, _SQUARE, then=leaky), 75, _POINT) for y, filters in levels)
    output = F.concat(*(y.transpose((0, 2, 3, 1)).reshape((0, -1, 25)) for y in heads))
    images = _images(pick, (2, 3, 4), (256, 288, 320))
    label = Input((images.shape[0], 15 * (images.shape[2] // 32) ** 2, 25), 2)
    return Model(output, [images], label, loss.SigmoidBCELoss())


def deeplab(pick: Pick) -> Model:
    """DeepLabV3 on ResNet-50, with an output stride of 8."""
    images, x = _images(pick, (1,), (193, 224, 240, 257)), _resnet50(data(), is_dilated=True)
    side, small = images.shape[2], (images.shape[2] + 7) // 8
    whole = normed(nn.GlobalAvgPool2D()(x), 256, _POINT)
    pyramid = [normed(x, 256, _SQUARE, dilation=rate) for rate in (12, 24, 36)]
    pyramid += [
        normed(x, 256, _POINT),
        F.contrib.BilinearResize2D(whole, height=small, width=small),
    ]
    scores = conv(normed(normed(F.concat(*pyramid), 256, _POINT), 256, _SQUARE), 21, _POINT)
    return Model(F.contrib.BilinearResize2D(scores, height=side, width=side), [images])


def unet(pick: Pick) -> Model:
    def twice(x: Any, filters: int) -> Any:
        return normed(normed(x, filters, _SQUARE), filters, _SQUARE)

    x, skips = data(), {}
    for filters in (32, 64, 128, 256):
        skips[filters] = twice(x, filters)
        x = nn.MaxPool2D()(skips[filters])
    x = twice(x, 512)
    for filters, skip in reversed(skips.items()):
        x = twice(F.concat(nn.Conv2DTranspose(filters, 2, 2)(x), skip), filters)
    images, classes = _images(pick, (1, 2), (96, 112, 128)), pick(2, 4, 8)
    label = Input((images.shape[0], *images.shape[2:]), classes)
    return Model(conv(x, classes, _POINT), [images], label, loss.SoftmaxCELoss(axis=1))


def i3d(pick: Pick) -> Model:
    """ResNet-50, inflated in time: every other block starts with a 3x1x1 convolution."""
    point = (1, 1, 1)
    x = nn.MaxPool3D((1, 3, 3), 2, (0, 1, 1))(normed(data(), 64, (5, 7, 7), 2))
    for stage, blocks in enumerate((3, 4, 6, 3)):
        width, filters = 64 << stage, 256 << stage
        for block in range(blocks):
            stride = (1, 2, 2) if stage and not block else 1
            y = normed(x, width, point if stage and block % 2 else (3, 1, 1))
            y = normed(normed(y, width, (1, 3, 3), stride), filters, point, then=None)
            x = F.relu(y + (x if block else normed(x, filters, point, stride, then=None)))
        x = x if stage else nn.MaxPool3D((2, 1, 1))(x)
    clip = Input((1, 3, pick(16, 24, 32), *[pick(112, 128, 160)] * 2))
    return Model(nn.Dense(400)(nn.GlobalAvgPool3D()(x)), [clip])


def c3d(pick: Pick) -> Model:
    """The five-layer network of 3x3x3 convolutions, at half its width."""
    x = data()
    for filters in (32, 64, 128, 128, 128):
        pooling = nn.MaxPool3D((1, 2, 2) if filters == 32 else 2, ceil_mode=True)
        x = pooling(conv(x, filters, (3, 3, 3), activation="relu"))
    x = nn.Dense(1024, "relu")(nn.Dense(1024, "relu")(x))
    clips = Input((pick(2, 3), 3, pick(10, 12, 16), *[pick(48, 56, 64)] * 2))
    return Model(nn.Dense(101)(x), [clips], Input(clips.shape[:1], 101), loss.SoftmaxCELoss())


def dcgan(pick: Pick) -> Model:
    """Noise through the generator and the discriminator, with the gradients of both."""
    x, width, batch = data(), pick(48, 64), pick(12, 16, 24)
    for factor, *geometry in ((8, 1, 0), (4, 2, 1), (2, 2, 1), (1, 2, 1)):
        x = nn.Conv2DTranspose(factor * width, 4, *geometry, use_bias=False)(x)
        x = F.relu(nn.BatchNorm()(x))
    x = leaky(conv(F.tanh(nn.Conv2DTranspose(3, 4, 2, 1)(x)), width, (4, 4), 2))
    for factor in (2, 4, 8):
        x = normed(x, factor * width, (4, 4), 2, then=leaky)
    output = F.LogisticRegressionOutput(nn.Conv2D(1, 4)(x).flatten(), name="softmax")
    return Model(output, [Input((batch, 100, 1, 1))], Input((batch, 1), 2), optimizer="adam")


def style(pick: Pick) -> Model:
    """The network of fast style transfer: reflected borders and InstanceNorm."""

    def layer(x: Any, filters: int, side: int, stride: int = 1) -> Any:
        return nn.Conv2D(filters, side, stride)(nn.ReflectionPad2D(side // 2)(x))

    def norm(x: Any) -> Any:
        return nn.InstanceNorm(scale=True)(x)

    x = data()
    for arguments in ((32, 9), (64, 3, 2), (128, 3, 2)):
        x = F.relu(norm(layer(x, *arguments)))
    for _ in range(5):
        x = x + norm(layer(F.relu(norm(layer(x, 128, 3))), 128, 3))
    for filters in (64, 32):
        x = F.relu(norm(nn.Conv2DTranspose(filters, 3, 2, 1, 1)(x)))
    return Model(F.tanh(layer(x, 3, 9)), [Input((1, 3, pick(200, 240, 256), pick(256, 300, 320)))])
