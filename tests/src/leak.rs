//! Finds host names in what a tenant is shown.
//!
//! Tenants get random names of one shape, so such a name is in user data only where a test put it
//! there.

const STEM: &str = "kvt";
const DIGITS: usize = 6;

pub(crate) fn new_tenant_name() -> String {
    format!("{STEM}{:0DIGITS$x}", fastrand::u32(..1 << (4 * DIGITS)))
}

/// Panics if `shown` holds a host namespace, user, group or API group of any tenant.
#[track_caller]
pub(crate) fn assert_no_host_name(origin: &str, shown: &[u8]) {
    let shown = String::from_utf8_lossy(shown);
    for (at, _) in shown.match_indices(STEM) {
        let after = shown.get(at + STEM.len() + DIGITS..).unwrap_or_default();
        // The stem can be in the last line of a PEM, just before its hyphens.
        let is_name = shown[at + STEM.len()..]
            .bytes()
            .take(DIGITS)
            .all(|byte| byte.is_ascii_hexdigit());
        let is_subject = after.starts_with(':') && shown[..at].ends_with("kubeveil:");
        if is_name && (after.starts_with("--") || is_subject) {
            let around = shown.floor_char_boundary(at.saturating_sub(300))
                ..shown.ceil_char_boundary(at + 200);
            panic!(
                "{origin} shows a host name to a tenant: ...{}...",
                &shown[around]
            );
        }
    }
}
