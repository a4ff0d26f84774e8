//! Label and field selectors, as a query spells them.

pub(crate) fn requirements(selector: &str) -> Vec<&str> {
    // A comma within `in (a, b)` separates values, and not requirements.
    let mut is_in_set = false;
    let ends_one = |character| {
        is_in_set = (is_in_set || character == '(') && character != ')';
        character == ',' && !is_in_set
    };
    selector.split(ends_one).collect()
}
