"""The files of a version, where a model can go on reading them after the version is deleted."""

import os
import shutil

import tensorflow as tf

from tensorflow_ckpt_ops._serving.servers import servers_of_new_table
from tfckpt._drafts import ScratchDirectory
from tfckpt._keras_vocabularies import VOCABULARY_FILE
from tfckpt._versions import DATA, Directory, Manifest, check_digest


def _keeps_open_files(path: str) -> bool:
    """A local file system does, when they are deleted. One that other machines share does not."""
    if "://" in path:
        return False
    device = os.stat(path).st_dev
    with open("/proc/self/mountinfo", errors="replace") as mounts:
        own = [
            line for line in mounts if line.split()[2] == f"{os.major(device)}:{os.minor(device)}"
        ]
    shared = "nfs", "cifs", "smb", "ceph", "lustre", "fuse"
    return not any(line.partition(" - ")[2].startswith(shared) for line in own)


class LocalCopies:
    """Those of a remote directory's files. Each is fetched once, for all versions."""

    def __init__(self) -> None:
        self._scratch: ScratchDirectory | None = None

    def folder_with(self, directory: Directory, manifest: Manifest, names: list[str]) -> str:
        """It may lose any other file."""
        if servers_of_new_table() and "://" in directory.path:
            raise ValueError("with `devices`, the versions must lie on a mounted file system")
        # Servers could not reach a copy here.
        if servers_of_new_table() or _keeps_open_files(directory.path):
            directory.check_sizes(manifest, names)
            return directory.data
        self._scratch = self._scratch or ScratchDirectory()
        os.makedirs(folder := f"{self._scratch.path}/{DATA}", exist_ok=True)
        present = set(os.listdir(folder))
        directory.check_sizes(manifest, missing := [name for name in names if name not in present])
        for name in missing:
            tf.io.gfile.copy(f"{directory.data}/{name}", part := f"{folder}.part", overwrite=True)
            os.rename(part, f"{folder}/{name}")
        for name in present - set(names):
            os.remove(f"{folder}/{name}")
        return folder

    def forget(self, number: int) -> None:
        """For a version that failed, whose files may since have been mended."""
        folder = f"{self._scratch.path}/{DATA}" if self._scratch else None
        for name in os.listdir(folder) if folder else []:
            if name.startswith(f"{number:08}-"):
                os.remove(f"{folder}/{name}")


class VersionFiles:
    def __init__(
        self,
        directory: Directory,
        manifest: Manifest,
        copies: LocalCopies,
        serves: bool,
        verify: bool,
    ) -> None:
        """With `serves`, the optimizers' state is left out."""
        self.path, self.manifest = directory.path, manifest
        self.serves, self.verify = serves, verify
        names = [name for name, file in manifest.files.items() if not (serves and file["trains"])]
        self.folder = copies.folder_with(directory, manifest, names)

    def checked(self, name: str) -> str:
        """The path of a config or an asset. A checkpoint's data has checksums of its own."""
        if self.verify and ".data-" not in name:
            check_digest(self.manifest, self.folder, name)
        return f"{self.folder}/{name}"

    def vocabulary(self, layer_path: str) -> tuple[bytes, str] | None:
        name = self.manifest.assets.get(layer_path, {}).get(VOCABULARY_FILE)
        return None if name is None else (os.fsencode(self.checked(name)), "")

    def assets_of(self, layer_path: str, scratch: str) -> str:
        """A new folder under `scratch`, with the files that the layer wrote."""
        os.mkdir(folder := f"{scratch}/{len(os.listdir(scratch))}")
        for inner, name in self.manifest.assets.get(layer_path, {}).items():
            if not (path := os.path.normpath(f"{folder}/{inner}")).startswith(folder + "/"):
                raise ValueError(
                    f"{self.path!r} has an asset outside its layer's folder: {inner!r}"
                )
            os.makedirs(os.path.dirname(path), exist_ok=True)
            (os.symlink if ".data-" in name else shutil.copyfile)(self.checked(name), path)
        return folder
