//! Each misuse of the macros gives one error, at the offending token, that names the fix.
//!
//! The cases live here because trybuild checks its package's dependencies anew, and this package has the fewest.

#[test]
fn each_mistake_gives_one_error() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
