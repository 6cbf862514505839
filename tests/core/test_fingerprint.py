import ast

from drivescape.core import fingerprint


def test_fingerprint_follows_lazy_and_cyclic_imports(tmp_path, monkeypatch):
    find_source = fingerprint._find_source.__wrapped__

    def compute_fingerprint(constant):
        package = tmp_path / str(constant)
        package.mkdir()
        (package / "first.py").write_text("lazy from drivescape.second import (\n    VALUE,\n)\n")
        (package / "second.py").write_text(f"lazy from drivescape import first\nVALUE = {constant}")
        monkeypatch.setattr(fingerprint, "PACKAGE_DIRECTORY", package)
        monkeypatch.setattr(fingerprint, "_find_source", find_source)
        return fingerprint.compute_code_fingerprint.__wrapped__("drivescape.first")

    assert compute_fingerprint(1) != compute_fingerprint(2)


def test_find_imports_agrees_with_ast_for_every_module():
    for source in fingerprint.PACKAGE_DIRECTORY.rglob("*.py"):
        body = ast.parse(source.read_text("utf-8")).body
        modules = [node.module for node in body if isinstance(node, ast.ImportFrom)]
        expected = {
            file
            for module in modules
            if (
                file := fingerprint.PACKAGE_DIRECTORY.parent / f"{module.replace('.', '/')}.py"
            ).is_file()
        }
        assert expected <= set(fingerprint._find_imports(source)), source
