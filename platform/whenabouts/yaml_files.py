"""Job files and search spaces."""

import re
from typing import Any

import yaml

from whenabouts.errors import InputError
from whenabouts.storage import Location, PathLike


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# PyYAML follows YAML 1.1, in which 1e-3 is text.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def parse_yaml(text: str | bytes, source: object) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: {error.problem}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source} is not YAML in UTF-8: {error}") from error


def read_yaml(path: PathLike | Location) -> dict[str, Any]:
    file = Location.of(path)
    content = parse_yaml(file.read_bytes(), file)
    if not isinstance(content, dict | None):
        raise InputError(f"{file} must hold keys and values, such as `seed: 1`.")
    return content or {}
