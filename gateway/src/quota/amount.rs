//! Kubernetes quantities, exactly, in billionths.
//!
//! A quota must count every quantity that the API server accepts, and no crate does.
//! `kube_quantity` 0.9 reads the number as an `f64`, so it loses digits, and it refuses `9e999`
//! where we need the cap. `k8s_quantity_parser` 0.1 is tied to k8s-openapi 0.14, and gives only
//! whole bytes or millicores.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::Value;

pub(super) const ONE: u128 = 1_000_000_000;
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// The API server caps quantities there too, and sums of such amounts cannot overflow.
const MAX: u128 = i64::MAX as u128 * ONE;

/// Billionths, by the names that a ResourceQuota uses, such as `requests.cpu`.
pub(super) type Amounts = BTreeMap<String, u128>;

/// A number, or a string such as `1.5Gi`. What is finer than a billionth is rounded up.
pub(crate) fn parse(quantity: &Value) -> Result<u128> {
    let text = quantity
        .as_str()
        .map_or_else(|| quantity.to_string(), str::to_owned);
    parse_text(&text).with_context(|| format!("{text:?} is not a quantity that a quota can count"))
}

/// Kubernetes keeps the spelling of some quantities as it was given, with a sign or with no digits
/// at all.
fn parse_text(text: &str) -> Option<u128> {
    match text.trim() {
        "" => None,
        text if text.starts_with('-') => parse_unsigned(&text[1..]).filter(|amount| *amount == 0),
        text => parse_unsigned(text.strip_prefix('+').unwrap_or(text)),
    }
}

fn parse_unsigned(text: &str) -> Option<u128> {
    let suffix_start = text
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(text.len());
    let (number, suffix) = text.split_at(suffix_start);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let unit = Unit::of(suffix)?;
    let (digits, dropped) = significant(&[whole, fraction].concat())?;

    let digits = digits.saturating_mul(1 << unit.twos);
    let tens = unit.tens - fraction.len() as i64 + dropped;
    // 10^39 already saturates a `u128`.
    let scale = 10_u128.saturating_pow(tens.unsigned_abs().min(39) as u32);
    let amount = if tens < 0 {
        digits.div_ceil(scale)
    } else {
        digits.saturating_mul(scale)
    };
    Some(amount.min(MAX))
}

/// What a suffix stands for: `10^tens * 2^twos` billionths.
struct Unit {
    tens: i64,
    twos: usize,
}

impl Unit {
    fn of(suffix: &str) -> Option<Self> {
        let position = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix);
        if let Some(step) = position(&DECIMAL) {
            return Some(Self {
                tens: 3 * step as i64,
                twos: 0,
            });
        }
        if let Some(step) = position(&BINARY) {
            return Some(Self {
                tens: 9,
                twos: 10 * step,
            });
        }

        let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
        Some(Self {
            tens: 9 + i64::from(exponent),
            twos: 0,
        })
    }
}

/// The leading digits, rounded up, and how many were left off so that they fit.
fn significant(digits: &str) -> Option<(u128, i64)> {
    const KEPT: usize = 19;
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let digits = digits.trim_start_matches('0');
    let (kept, rest) = digits.split_at(digits.len().min(KEPT));
    let number = if kept.is_empty() {
        0
    } else {
        kept.parse::<u128>().ok()?
    };
    let rounds_up = rest.bytes().any(|digit| digit != b'0');
    Some((number + u128::from(rounds_up), rest.len() as i64))
}

/// With the largest suffix that leaves a whole number, as the API server writes it.
pub(super) fn format(amount: u128, is_binary: bool) -> String {
    if amount == 0 {
        return "0".into();
    }
    if is_binary && amount.is_multiple_of(1024 * ONE) {
        with_largest_suffix(amount / ONE, 1024, &BINARY)
    } else {
        with_largest_suffix(amount, 1000, &DECIMAL)
    }
}

fn with_largest_suffix(mut number: u128, base: u128, suffixes: &[&str]) -> String {
    let mut step = 0;
    while step + 1 < suffixes.len() && number.is_multiple_of(base) {
        number /= base;
        step += 1;
    }
    format!("{number}{}", suffixes[step])
}

pub(super) fn parse_all<'a>(
    quantities: impl IntoIterator<Item = (&'a String, &'a Value)>,
) -> Result<Amounts> {
    quantities
        .into_iter()
        .map(|(name, quantity)| Ok((name.clone(), parse(quantity)?)))
        .collect()
}

pub(super) fn add(sum: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        *sum.entry(name.clone()).or_default() += amount;
    }
}

/// Makes each amount at least that in `floor`.
pub(super) fn raise(amounts: &mut Amounts, floor: &Amounts) {
    for (name, floor) in floor {
        let amount = amounts.entry(name.clone()).or_default();
        *amount = (*amount).max(*floor);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn quantities_come_out_in_canonical_form() {
        for (given, is_binary, canonical) in [
            (json!("0.5"), false, "500m"),
            (json!(2000), false, "2k"),
            (json!("1.5Gi"), true, "1536Mi"),
            (json!("1G"), false, "1G"),
            (json!("1500"), true, "1500"),
            (json!("12e-1"), false, "1200m"),
            (json!("1E"), false, "1E"),
            (json!("0.1n"), false, "1n"),
            (json!("0Mi"), true, "0"),
            (json!("+1"), false, "1"),
            (json!("+1Ki"), true, "1Ki"),
            (json!("1e+3"), false, "1k"),
            (json!("-0"), false, "0"),
            (json!(" 2 "), false, "2"),
            (json!("1."), false, "1"),
            (json!("Mi"), true, "0"),
            (
                json!(format!("{}1.{}", "0".repeat(50), "0".repeat(50))),
                false,
                "1",
            ),
            (json!("9e999"), false, "9223372036854775807"),
        ] {
            assert_eq!(format(parse(&given).unwrap(), is_binary), canonical);
        }
        for bad in ["", "-1", "1.2.3", "1KB", "++1", "1e"] {
            assert!(parse(&json!(bad)).is_err(), "{bad}");
        }
    }
}
