"""A rosbag2 folder: `metadata.yaml`, and one recording split over numbered db3 or MCAP files."""

import re
from collections.abc import Iterator, Set
from pathlib import Path, PureWindowsPath

from evdata.core.errors import FormatError
from evdata.formats.bags.container import Bag, Message
from evdata.formats.bags.db3 import Db3Bag
from evdata.formats.bags.mcap_file import McapBag
from evdata.formats.yaml_file import read_yaml

_METADATA, _ROOT_KEY = "metadata.yaml", "rosbag2_bagfile_information"
_STORAGE: dict[str, type[Bag]] = {".db3": Db3Bag, ".mcap": McapBag}


def is_bag_folder(folder: Path) -> bool:
    if (folder / _METADATA).is_file():
        with (folder / _METADATA).open("rb") as file:
            return _ROOT_KEY.encode() in file.read(4096)
    return bool(_numbered_files(folder))


class FolderBag(Bag):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._files: list[Bag] = []
        if (path / _METADATA).is_file():
            files = _listed_files(path)
        else:
            files = _numbered_files(path)
            self.cut_short = f"it has no {_METADATA}, which the recorder writes last"
        for file in files:
            if file.suffix not in _STORAGE:
                raise FormatError(
                    f"{file} is not plain db3 or MCAP; unpack it with `zstd -d`, in place"
                )
            if not (file.is_file() and file.stat().st_size):
                self.cut_short = f"{file.name} is missing or empty"
                break
            self._files.append(bag := _STORAGE[file.suffix](file))
            for topic in bag.topics.values():
                self._topic(topic.name, topic.type, topic.serialisation).count += topic.count
            if self._is_cut(bag):
                break

    def messages(self, wanted: Set[str]) -> Iterator[Message]:
        for bag in self._files:
            yield from bag.messages(wanted)
            if self._is_cut(bag):
                return

    def _is_cut(self, bag: Bag) -> bool:
        """Reading stops there, because EVT3's clock cannot be followed across a gap."""
        if bag.cut_short:
            self.cut_short = f"it ends in {bag.path.name}: {bag.cut_short}"
        return bool(bag.cut_short)


def _listed_files(folder: Path) -> list[Path]:
    try:
        listed = read_yaml(folder / _METADATA)[_ROOT_KEY]["relative_file_paths"]
        # Old versions put the folder's name in front, with the recording system's separator.
        files = [folder / PureWindowsPath(name).name for name in listed]
    except (LookupError, TypeError) as error:
        raise FormatError(
            f"{folder / _METADATA} does not list the bag's files; run `ros2 bag reindex`"
        ) from error
    unpacked = [file.with_name(file.name.removesuffix(".zstd")) for file in files]
    return list(
        dict.fromkeys(u if u.is_file() else f for f, u in zip(files, unpacked, strict=True))
    )


def _numbered_files(folder: Path) -> list[Path]:
    """The recorder names its files after their folder, and counts from 0."""
    pattern = re.escape(folder.resolve().name) + r"_([0-9]{1,6})\.(db3|mcap)"
    found = {int(m[1]): f for f in folder.iterdir() if (m := re.fullmatch(pattern, f.name))}
    if 0 not in found:
        return []
    return [found[0].with_stem(found[0].stem[:-1] + str(n)) for n in range(max(found) + 1)]
