"""Verification of a trained model's files.

transformers loads a model that lacks some of them without an error, and then predicts differently.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dissensus.errors import UserError
from dissensus.io.digests import hash_file, list_files

# transformers may load any file of these types that it finds in a model's directory.
LOADED_SUFFIXES = (".json", ".safetensors", ".bin")
SAFETENSORS_LENGTH_BYTES = 8


class DamagedModelError(UserError):
    """Names the file and the defect. `convert_to_user_error` adds the remedy."""


@contextmanager
def convert_to_user_error(path: Path, remedy: str) -> Iterator[None]:
    """Re-raise a `DamagedModelError`, or a failure to read or parse `path`, with `remedy`."""
    try:
        yield
    except DamagedModelError as error:
        raise UserError(f"{error} {remedy}") from None
    except FileNotFoundError:
        raise UserError(f"{path} is missing. {remedy}") from None
    except (ValueError, KeyError, TypeError, AttributeError):
        raise UserError(f"{path} is truncated or corrupt. {remedy}") from None


def list_model_files(directory: Path) -> dict[str, Path]:
    """Return the files under `directory` by relative name, except hidden ones."""
    files = list_files(directory) if directory.is_dir() else {}
    return {name: path for name, path in files.items() if not _is_hidden(name)}


def verify_contents(directory: Path, sizes: Mapping[str, int], sha256s: Mapping[str, str]) -> None:
    """Compare each file of `sizes` with its size, and with its SHA-256 if `sha256s` has it."""
    for name, size in sizes.items():
        path = directory / name
        if _is_hidden(name):
            continue
        if not path.is_file():
            raise DamagedModelError(f"{path} is missing.")
        if (actual_size := path.stat().st_size) != size:
            raise DamagedModelError(
                f"{path} has changed: expected {size:,} bytes, got {actual_size:,}."
            )
        if name in sha256s and hash_file(path) != sha256s[name]:
            raise DamagedModelError(f"{path} has changed: its SHA-256 is not the recorded one.")


def verify_no_added_files(directory: Path, expected_paths: Collection[Path]) -> None:
    for path in list_model_files(directory).values():
        if path.suffix in LOADED_SUFFIXES and path not in expected_paths:
            raise DamagedModelError(f"{path} was added to the model, and could change its output.")


def verify_structure(directory: Path, member_directories: Iterable[Path]) -> None:
    """Check that `directory` has a complete model in each of `member_directories`, and no other."""
    members = set(member_directories)
    for member in sorted(members):
        if not member.is_dir():
            raise DamagedModelError(f"{member} is missing.")
        _read_json_object(member / "config.json")
        _verify_safetensors(member)
        tokenizer_config = _read_json_object(member / "tokenizer_config.json")
        # Tokenizers that are implemented in Python save other files.
        if tokenizer_config.get("backend", "tokenizers") == "tokenizers":
            _read_json_object(member / "tokenizer.json")
    for path in directory.rglob("config.json"):
        if path.parent not in members:
            raise DamagedModelError(f"{path} was added to the model, and could change its output.")


def _verify_safetensors(directory: Path) -> None:
    index_path = directory / "model.safetensors.index.json"
    shard_names = {"model.safetensors"}
    if index_path.exists():
        shard_names = set(_read_json_object(index_path).get("weight_map", {}).values())
    for name in sorted(shard_names):
        path = directory / name
        if not path.is_file():
            raise DamagedModelError(f"{path} is missing.")
        if _read_declared_size(path) != path.stat().st_size:
            raise DamagedModelError(f"{path} is truncated or corrupt.")


def _read_declared_size(path: Path) -> int | None:
    """Return the file size that a safetensors header implies, or None if the header is invalid."""
    with path.open("rb") as file:
        header_length = int.from_bytes(file.read(SAFETENSORS_LENGTH_BYTES), "little")
        if header_length > path.stat().st_size:
            return None
        header = file.read(header_length)
    try:
        tensors = {k: v for k, v in json.loads(header).items() if k != "__metadata__"}
        data_length = max(int(tensor["data_offsets"][1]) for tensor in tensors.values())
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return SAFETENSORS_LENGTH_BYTES + header_length + data_length


def _read_json_object(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise DamagedModelError(f"{path} is missing.")
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict) or not content:
        raise DamagedModelError(f"{path} is truncated or corrupt.")
    return content


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") for part in name.split("/"))
