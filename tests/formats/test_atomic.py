import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import mxnet as mx
from remx.formats.files.atomic import atomic_write


def test_the_old_contents_stay_until_the_new_are_whole(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == [path]
    with atomic_write(path) as file:
        file.write(b"new")
        file.flush()
        assert path.read_bytes() == b"old"
    assert path.read_bytes() == b"new"


@pytest.mark.posix
def test_links_and_permissions_are_kept(tmp_path):
    path, link = tmp_path / "file", tmp_path / "link"
    path.write_bytes(b"old")
    path.chmod(0o640)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert link.is_symlink() and path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o640


def test_an_error_names_the_path_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match="wanted"), atomic_write(tmp_path / "no" / "wanted"):
        pass


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def block(units):
    net = mx.gluon.nn.Dense(units, prefix=f"dense{units}_")
    net.initialize()
    net.hybridize()
    net(mx.nd.ones((1, 2)))
    return net


def module(units):
    made = mx.mod.Module(
        mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=units), label_names=[]
    )
    made.bind([("data", (1, 2))])
    made.init_params()
    made.init_optimizer(optimizer="adam")
    made.forward(mx.io.DataBatch([mx.nd.ones((1, 2))]))
    made.backward(made.get_outputs())
    made.update()
    return made


def records(units, prefix):
    with mx.recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "w") as writer:
        writer.write_idx(units, bytes(units))


@pytest.mark.parametrize(
    "save",
    [
        lambda units, prefix: block(units).export(prefix),
        lambda units, prefix: block(units).save(prefix),
        lambda units, prefix: module(units).save_checkpoint(prefix, 0, save_optimizer_states=True),
        records,
    ],
)
def test_one_read_only_file_keeps_the_whole_set(tmp_path, save):
    save(1, tmp_path / "best")
    before = contents(tmp_path)
    assert len(before) > 1
    for name in before:
        (tmp_path / name).chmod(0o444)
        with pytest.raises((OSError, mx.MXNetError), match="read-only"):
            save(2, tmp_path / "best")
        assert contents(tmp_path) == before
        (tmp_path / name).chmod(0o644)
    save(2, tmp_path / "best")
    assert all(data != before[name] for name, data in contents(tmp_path).items())


@pytest.mark.skipif(os.name == "nt", reason="there, only age shows that a draft is abandoned")
def test_the_next_save_removes_what_a_killed_one_left(tmp_path, fresh_python):
    fresh_python(f"""
        import os
        from remx.formats.files.atomic import atomic_write
        with atomic_write({str(tmp_path / "killed")!r}):
            os._exit(0)
    """)
    assert len(contents(tmp_path)) == 1
    mx.nd.save(tmp_path / "next", [])
    assert list(contents(tmp_path)) == ["next"]


def test_a_save_in_progress_is_left_alone(tmp_path):
    with atomic_write(tmp_path / "slow") as file, ThreadPoolExecutor() as pool:
        pool.submit(mx.nd.save, tmp_path / "quick", []).result()
        file.write(b"whole")
    assert contents(tmp_path)["slow"] == b"whole"


def test_another_machines_draft_is_removed_after_a_day(tmp_path):
    fresh, old, users = (tmp_path / f".{x}.part" for x in ("0" * 16, "1" * 16, "notes"))
    for path in (fresh, old, users):
        path.touch()
    for path in (old, users):
        os.utime(path, (0, 0))
    mx.nd.save(tmp_path / "next", [])
    assert fresh.exists() and users.exists() and not old.exists()
