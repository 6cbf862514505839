import json
import pkgutil
from importlib import import_module

from drivescape.storage import contracts
from drivescape.storage.contracts.registry import CONTRACTS
from drivescape.storage.tables import Contract


def test_published_schemas_equal_registered_contracts(repository_root):
    directory = repository_root / "schemas"
    published = {
        path.relative_to(directory).with_suffix("").as_posix(): json.loads(path.read_bytes())
        for path in directory.rglob("*.json")
    }
    expected = {key: contract.to_dict() for key, contract in CONTRACTS.items()}
    assert "roads/links" in expected
    assert published == expected, "run: make schemas"


def test_registry_lists_every_defined_contract():
    modules = pkgutil.iter_modules(contracts.__path__, f"{contracts.__name__}.")
    defined = {
        value
        for module in modules
        for value in vars(import_module(module.name)).values()
        if isinstance(value, Contract)
    }
    assert defined == set(CONTRACTS.values())
