"""YAML files that people write: recipes and calibrations."""

import re
from pathlib import Path
from typing import Any

import yaml

from evdata.core.errors import FormatError, one_line
from evdata.formats.files import existing

MAX_BYTES = 1 << 20
MAX_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text, for the reader to convert: PyYAML makes `on` true and `010` eight."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # PyYAML would keep the last of two equal keys without a word.
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    if not existing(path).is_file() or path.stat().st_size > MAX_BYTES:
        raise FormatError(f"{path} is not a YAML file of at most {MAX_BYTES >> 20} MB")
    # OpenCV starts its files with a directive that is not valid YAML.
    data = re.sub(rb"(?m)^(\xef\xbb\xbf)?%YAML:[^\r\n]*", b"", path.read_bytes())
    # `ros2 topic echo` ends each message with the start of another document.
    data = re.sub(rb"(?m)^---\s*+\Z", b"", data)
    try:
        document = yaml.load(data, _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise FormatError(f"{path} line {line} is not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise FormatError(f"{path} is not valid YAML: {one_line(error)}") from None
    if not isinstance(document, dict):
        raise FormatError(f"{path} {'is empty' if document is None else 'has no YAML keys'}")
    values = [document]
    for value in values:
        if isinstance(value, dict | list):
            values.extend(value.values() if isinstance(value, dict) else value)
        if len(values) > MAX_VALUES:
            raise FormatError(f"{path} expands to more than {MAX_VALUES:,} values")
    return document
