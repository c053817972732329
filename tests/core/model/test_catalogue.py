import ast
import subprocess
import sys
from pathlib import Path

from unhang.core.model import codes
from unhang.core.model.catalogue import catalogue, entry_for
from unhang.core.signatures import signatures

ROOT = Path(__file__).parents[3]
ALSO_A_STATE = {"harmless", "nat", "not-checked"}


def nodes_in(*folders):
    files = (file for folder in folders for file in (ROOT / folder).rglob("*.py"))
    trees = (ast.parse(file.read_bytes()) for file in files if file.name != "codes.py")
    return [node for tree in trees for node in ast.walk(tree)]


def codes_used_in(*folders):
    names = (node for node in nodes_in(*folders) if isinstance(node, ast.Attribute))
    return {getattr(codes, name.attr) for name in names if getattr(name.value, "id", "") == "codes"}


def test_the_constants_and_the_manual_are_up_to_date():
    check = [sys.executable, ROOT / "packaging/catalogue.py", "--check"]
    assert subprocess.run(check, capture_output=True, text=True).stderr == ""


def test_the_source_names_codes_by_their_constants():
    nodes = nodes_in("core", "app", "wizard_steps")
    literals = {node.value for node in nodes if isinstance(node, ast.Constant)}
    assert literals & catalogue().keys() <= ALSO_A_STATE


def test_the_rules_and_signatures_use_every_code_and_no_other():
    used = codes_used_in("core")
    for signature in signatures():
        used |= {signature.code, *signature.confirms} - {""}
    assert used == catalogue().keys()


def test_a_code_follows_from_known_codes():
    causes = {c for entry in catalogue().values() for c in (*entry.follows, *entry.explained_by)}
    assert causes <= set(catalogue())


def test_the_wizard_has_a_step_for_all_that_a_checkup_can_find():
    assert [code for code in codes_used_in("core/diagnosis") if not entry_for(code).step] == []


def test_a_code_from_a_later_release_is_its_own_title():
    assert entry_for("from-the-future").title == "from-the-future"
