//! Checks what the host never sees of a configuration as it was written, and what would harm the host.

use kubeveil_controller::Json;
use kubeveil_program::dns_names;
use serde_json::Value;

use crate::host::HostError;
use crate::kinds::contract::{Admission, Context, Invalid, StoredRefusal, StoredWrite, require};
use crate::kinds::relayed::require_relay;
use crate::model::admission::{Configuration, Stage, configuration_prefix};
use crate::model::api_groups::group_prefix;
use crate::model::webhook::Target;

// For each stage. The host looks at every webhook for every write, and holds them all in one object.
const MAX_CONFIGURATIONS: usize = 32;
const MAX_WEBHOOKS: usize = 64;
/// For a webhook without its `clientConfig`.
const MAX_WEBHOOK_BYTES: usize = 6 << 10;

const RULE_LISTS: [&str; 4] = ["apiGroups", "apiVersions", "operations", "resources"];

pub(super) fn check(
    context: &Context,
    stage: Stage,
    write: StoredWrite<'_>,
) -> Result<(), StoredRefusal> {
    let name = write.new.name();
    // The host sees the name after the prefix, where a dash is fine.
    let generated = format!("{}a", write.new.text("metadata.generateName"));
    require(
        dns_names::is_subdomain(if name.is_empty() { &generated } else { name }),
        "metadata.name",
        &format!("Invalid value: {name:?}: must be a lowercase RFC 1123 subdomain"),
    )?;

    let old = write.old.map_or(&[][..], |old| old.shown.items("webhooks"));
    let new = write.new.items("webhooks");
    for (index, webhook) in new.iter().enumerate() {
        let before = old.iter().find(|before| before["name"] == webhook["name"]);
        check_webhook(
            context,
            &format!("webhooks[{index}]"),
            webhook,
            before.unwrap_or(&Value::Null),
        )?;
    }

    // An apply keeps the webhooks of other managers.
    let kept = old
        .iter()
        .filter(|before| write.is_partial && new.iter().all(|one| one["name"] != before["name"]));
    let host_name = configuration_prefix(&context.tenant.name) + name;
    let mut others = context
        .directory
        .configurations(&context.tenant.name, stage);
    others.retain(|(other, _)| *other != host_name);
    let webhooks = new.len()
        + kept.count()
        + others
            .iter()
            .map(|(_, one)| one.webhooks.len())
            .sum::<usize>();
    if (others.len() >= MAX_CONFIGURATIONS && write.old.is_none())
        || (webhooks > MAX_WEBHOOKS && grows(old, new))
    {
        return Err(StoredRefusal::Forbidden(format!(
            "exceeded quota: the tenant may have {MAX_WEBHOOKS} {} webhooks, in {MAX_CONFIGURATIONS} configurations",
            stage.as_str()
        )));
    }
    Ok(())
}

/// Whether the host would take the rules, and can call the gateway at all.
pub(super) async fn admit(
    context: &Context,
    stage: Stage,
    stored: &Value,
) -> Result<Admission, StoredRefusal> {
    let Context {
        tenant,
        provisioner,
        directory,
        ..
    } = context;
    let mut webhooks = Configuration::of(stored).webhooks;
    webhooks.retain(|webhook| webhook.written.has("rules"));
    if webhooks.is_empty() {
        return Ok(Admission::default());
    }

    if let Err(error) = provisioner.try_webhooks(tenant, stage, &webhooks).await {
        let causes = error
            .status()
            .filter(|status| status.code == 422)
            .and_then(|status| status.details.as_ref());
        // The host says what else is wrong when it gets the configuration itself.
        let of_rules = causes.map(|details| {
            details
                .causes
                .iter()
                .find(|cause| cause.field.contains(".rules["))
        });
        match of_rules {
            Some(Some(cause)) => {
                let why = cause.message.replace(&group_prefix(&tenant.name), "");
                return Err(Invalid::new(&cause.field, why).into());
            }
            Some(None) => refuse_conditions(&error)?,
            None => return Err(error.into()),
        }
    }

    if directory.derived_webhooks(&tenant.name, stage).is_none() {
        require_relay(context).await?;
    }
    Ok(Admission::default())
}

/// A condition that the host would not take from us would keep all the tenant's webhooks as they are.
fn refuse_conditions(error: &HostError) -> Result<(), Invalid> {
    let details = error.status().and_then(|status| status.details.as_ref());
    let mut causes = details.into_iter().flat_map(|details| &details.causes);
    let Some(cause) = causes.find(|cause| cause.field.contains(".matchConditions[")) else {
        return Ok(());
    };
    // The rest of the message quotes our spelling of the expression.
    let (_, why) = cause
        .message
        .split_once("compilation failed: ")
        .unwrap_or_default();
    let why = why.lines().next().unwrap_or_default();
    let webhook = cause.field.split('.').next().unwrap_or_default();
    Err(Invalid::new(
        &format!("{webhook}.matchConditions"),
        format!("Invalid value: compilation failed: {why}"),
    ))
}

/// Whether `new` has a webhook that `old` lacks.
fn grows(old: &[Value], new: &[Value]) -> bool {
    new.iter()
        .any(|one| old.iter().all(|before| before["name"] != one["name"]))
}

/// In an apply, `webhook` may have only some of its fields.
fn check_webhook(
    context: &Context,
    field: &str,
    webhook: &Value,
    before: &Value,
) -> Result<(), StoredRefusal> {
    let mut merged = before.clone();
    json_patch::merge(&mut merged, webhook);
    merged.remove("clientConfig");
    require(
        merged.to_string().len() <= MAX_WEBHOOK_BYTES,
        field,
        "Too long: the limit is 6 KiB, besides the clientConfig",
    )?;

    let is_list = webhook["rules"].is_array() || !webhook.has("rules");
    require(
        is_list,
        &format!("{field}.rules"),
        "Invalid value: must be a list",
    )?;
    for (index, rule) in webhook.items("rules").iter().enumerate() {
        check_rule(&format!("{field}.rules[{index}]"), rule)?;
    }
    for (index, condition) in webhook.items("matchConditions").iter().enumerate() {
        require(
            !condition.text("expression").contains("authorizer"),
            &format!("{field}.matchConditions[{index}].expression"),
            "Forbidden: the authorizer is the host's, and a tenant's condition cannot ask it; send a SubjectAccessReview from the webhook",
        )?;
    }

    // A host that is no longer allowed is never dialled, and must not keep the rest from being changed.
    let config = &webhook["clientConfig"];
    if config.has("url") && config["url"] != before["clientConfig"]["url"] {
        let target = Target::parse(config).map_err(|flaw| {
            Invalid::new(&format!("{field}.clientConfig{}", flaw.field), flaw.why)
        })?;
        target
            .check_allowed(&context.tenant.spec().allow)
            .map_err(StoredRefusal::Forbidden)?;
    }
    Ok(())
}

/// Only its shape, so that every client can read it back. The host checks the values.
fn check_rule(field: &str, rule: &Value) -> Result<(), Invalid> {
    for key in RULE_LISTS {
        let is_texts = rule[key]
            .as_array()
            .is_some_and(|all| !all.is_empty() && all.iter().all(Value::is_string));
        require(is_texts, &format!("{field}.{key}"), "Required value")?;
    }
    let mut keys = rule
        .as_object()
        .into_iter()
        .flat_map(|members| members.keys());
    if let Some(unknown) = keys.find(|key| *key != "scope" && !RULE_LISTS.contains(&key.as_str())) {
        return Err(Invalid::new(
            "",
            format!("unknown field `{field}.{unknown}`"),
        ));
    }
    require(
        !rule.has("scope") || ["*", "Cluster", "Namespaced"].contains(&rule.text("scope")),
        &format!("{field}.scope"),
        "Unsupported value: supported values: \"*\", \"Cluster\", \"Namespaced\"",
    )
}
