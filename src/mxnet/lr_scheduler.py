"""Learning rates as functions of the number of updates made.

Schedulers are pickled into optimizer states, so their attributes are part of that file format.
"""

import logging
import math

__all__ = [
    "CosineScheduler",
    "FactorScheduler",
    "LRScheduler",
    "MultiFactorScheduler",
    "PolyScheduler",
]

_log = logging.getLogger(__name__)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


class LRScheduler:
    """The base class. Warm-up goes from `warmup_begin_lr` to `base_lr`, or stays at the first."""

    # For schedulers pickled before MXNet had warm-up.
    warmup_steps = 0

    def __init__(
        self,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        _require(warmup_steps >= 0, f"warmup_steps cannot be negative, but is {warmup_steps}")
        _require(warmup_begin_lr <= base_lr, f"warmup_begin_lr is above base_lr, {base_lr}")
        _require(
            warmup_mode in ("linear", "constant"),
            f"warmup_mode must be 'linear' or 'constant', not {warmup_mode!r}",
        )
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_mode = warmup_mode

    def __getstate__(self) -> dict[str, object]:
        return {"warmup_steps": self.warmup_steps, **vars(self)}

    def get_warmup_lr(self, num_update: int) -> float:
        """The rate at an update that lies within the warm-up."""
        if num_update >= self.warmup_steps:
            raise AssertionError(f"update {num_update} is past the warm-up")
        rise = 0 if self.warmup_mode == "constant" else self.warmup_final_lr - self.warmup_begin_lr
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        """The rate for this update. Calls come with numbers that never decrease."""
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        _require(step >= 1, f"step must be at least 1, not {step}")
        _require(factor <= 1, f"factor must be at most 1, not {factor}")
        self.step, self.factor, self.stop_factor_lr = step, factor, stop_factor_lr
        # The update at which base_lr was last reduced.
        self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        overdue = math.ceil((num_update - self.count) / self.step) - 1
        if overdue > 0:
            self.count += overdue * self.step
            self.base_lr = max(self.base_lr * self.factor**overdue, self.stop_factor_lr)
            _log.info("Update[%d]: the learning rate is now %.5e", num_update, self.base_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after each of the updates listed in `step`."""

    def __init__(
        self,
        step: list[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.step = step = list(step)
        rising = bool(step) and step[0] >= 1 and step == sorted(set(step))
        _require(rising, f"step must be a rising list of positive numbers, not {step}")
        _require(factor <= 1, f"factor must be at most 1, not {factor}")
        self.factor = factor
        # How many of the steps base_lr reflects, and the last of them.
        self.cur_step_ind = self.count = 0

    def __call__(self, num_update: int) -> float:
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        passed = [step for step in self.step[self.cur_step_ind :] if step < num_update]
        if passed:
            self.cur_step_ind, self.count = self.cur_step_ind + len(passed), passed[-1]
            self.base_lr *= self.factor ** len(passed)
            _log.info("Update[%d]: the learning rate is now %.5e", num_update, self.base_lr)
        return self.base_lr


class _Annealing(LRScheduler):
    """Follows a curve from `base_lr`, where the warm-up ends, to `final_lr` at `max_update`."""

    def _span(self, max_update: int, final_lr: float) -> None:
        _require(max_update >= 1, f"max_update must be at least 1, not {max_update}")
        self.base_lr_orig, self.final_lr = self.base_lr, final_lr
        self.max_update, self.max_steps = max_update, max_update - self.warmup_steps

    def _height(self, progress: float) -> float:
        """Falls from 1 to 0 as progress goes from 0 to 1."""
        raise NotImplementedError

    def __call__(self, num_update: int) -> float:
        done = num_update - self.warmup_steps
        if done < 0:
            return self.get_warmup_lr(num_update)
        height = self._height(done / self.max_steps if done < self.max_steps else 1)
        self.base_lr = self.final_lr + height * (self.base_lr_orig - self.final_lr)
        return self.base_lr


class PolyScheduler(_Annealing):
    """Decays to `final_lr` like `(1 - progress) ** pwr`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self._span(max_update, final_lr)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return (1 - progress) ** self.power


class CosineScheduler(_Annealing):
    """Decays to `final_lr` along half a period of a cosine."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self._span(max_update, final_lr)

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2
