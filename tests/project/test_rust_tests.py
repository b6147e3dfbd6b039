"""Unit tests inside Rust sources are frozen."""

from types import SimpleNamespace

import pytest

from keepgain.guards.rust_tests import rust_test_guards
from keepgain.study.load import validate

SOURCE = """
pub fn brace<'a>(text: &'a str) -> char { if text == "}" { '}' } else { '\\'' } }

#[cfg(test)]
mod more;

#[cfg(test)]
mod tests {
    use super::*;
    fn expected() -> char { '}' }
    #[test]
    fn closes() { assert_eq!(brace(r#"}"#), expected()); }
}
"""


def guards(check):
    data = {"editable": ["src/**"], "measure": {"command": "x"}, "checks": [{"command": check}]}
    return rust_test_guards(validate(data, "The study"))


def refusal(old, new):
    assert old in SOURCE
    versions = {"base": SOURCE, "edited": SOURCE.replace(old, new)}
    repo = SimpleNamespace(read=lambda commit, path: versions[commit].encode())
    change = SimpleNamespace(path="src/lib.rs", old_mode="100644", new_mode="100644")
    return guards("cargo test")[0](SimpleNamespace(repo=repo, base="base", commit="edited", changes=[change]))


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("assert_eq!", "let _ = ", "closes"),
        ("#[test]", "#[ignore] #[test]", "closes"),
        ("fn expected() -> char { '}' }", "fn expected() -> char { 'x' }", "expected"),
        ("mod tests", "#[cfg(any())] mod tests", "tests"),
        ("#[cfg(test)]\nmod more;", "", "more"),
    ],
)
def test_an_edit_of_a_test_is_refused(old, new, name):
    assert f"`{name}` in the unit tests of src/lib.rs" in refusal(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('text == "}"', 'text.eq("}")'),
        ("    #[test]", "    #[test]\n    fn opens() {}\n    // the old one\n    #[test]"),
        ("use super::*;", "use super::{brace};"),
    ],
)
def test_the_code_may_change_and_tests_may_be_added(old, new):
    assert refusal(old, new) is None


def test_they_are_frozen_only_where_a_check_runs_them():
    assert guards("make check") == []
