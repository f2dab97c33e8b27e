"""Tests of detecting whether a test has an assertion that can fail."""

import pytest

from keeploop.workflows.profiles.assertions import parse_tests


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("assert f() == 1", True),
        ("with pytest.raises(ValueError): f()", True),
        ("self.assertEqual(f(), 1)", True),
        ("mock.assert_called_with(1)", True),
        ("compare(f())", True),
        ("f()", False),
        ("check(f())", False),
        ("f(); assert True", False),
        ("x = f(); assert x == x", False),
        ("assert f() or True", False),
        ("assert 1 + 1 == 2", False),
        ("self.assertTrue(True)", False),
        ("f(); return; assert f()", False),
        ("try: assert f()\n    except Exception: pass", False),
        ("lib.verify_token(1, x)", False),
    ],
)
def test_python_assertion_counts_only_if_it_can_fail(body, expected):
    text = f"def compare(x): assert x\ndef check(x): pass\ndef test_it():\n    {body}\n"

    assert [test.has_assertion for test in parse_tests("test_a.py", text)] == [expected]


@pytest.mark.parametrize(
    ("path", "text", "expected"),
    [
        ("a.test.ts", 'it("a )", () => { expect(f()).toBe(1) }); test("b", () => { f() })', [True, False]),
        ("a.test.ts", 'test.each([1])("a", (n) => { assert.equal(f(n), 1) })', [True]),
        ("a.test.ts", 'test("a", () => { f(); expect(true).toBe(true) })', [False]),
        ("a.test.ts", 'test("a", () => { expect(f()) /* expect(f()).toBe(1) */ })', [False]),
        (
            "a_test.go",
            'func TestA(t *testing.T) { if f() { t.Fatal("}") } }\nfunc TestB(t *testing.T) {}',
            [True, False],
        ),
        ("a.rs", "#[test]\nfn a() { assert_eq!(f(), 1); }\n#[test]\nfn b() { f(); assert!(true); }", [True, False]),
    ],
)
def test_bracketed_assertion_counts_only_if_it_can_fail(path, text, expected):
    assert [test.has_assertion for test in parse_tests(path, text)] == expected
