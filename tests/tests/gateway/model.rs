//! Two tenants send seeded random requests. Each must see exactly what a cluster of its own would
//! hold.

use std::collections::BTreeMap;

use fastrand::Rng;
use kubeveil_tests::{Request, Response, Tenant, Value, Watch, json, query};

use crate::{
    rules::field::{envelope, member},
    support::{MARKED, PROTOBUF, TABLE, configmaps, create_marked, each, text, version},
};

const SEEDS: [u64; 2] = [1, 2];
const STEPS: usize = 400;
const NAMES: [&str; 3] = ["a", "b", "c"];

/// A tenant, and what it should hold. Each write stores a new stamp, which starts with the owner's
/// name.
struct Side {
    owner: &'static str,
    tenant: Tenant<'static>,
    objects: BTreeMap<(String, String), String>,
    events: Vec<String>,
    /// With a selector, a watch of the host is the tenant's own. Without one, tenants share it.
    watches: [Watch; 2],
}

#[test]
fn neither_tenant_ever_sees_or_changes_the_others_objects() {
    for seed in SEEDS {
        let mut random = Rng::with_seed(seed);
        let mut sides = ["first-owner", "second-owner"].map(Side::new);
        for number in 0..STEPS {
            if random.bool() {
                sides.reverse();
            }
            let [side, other] = &mut sides;
            let response = side.step(
                other,
                &mut random,
                format!("{}-{seed}-{number}", side.owner),
            );
            assert!(
                !response.text().contains(other.owner),
                "seed {seed}, step {number}: {response:?}"
            );
        }
        sides
            .into_iter()
            .for_each(Side::assert_host_and_watch_agree);
    }
}

impl Side {
    fn new(owner: &'static str) -> Self {
        let tenant = Tenant::create();
        tenant.admin.create_namespace("shop");
        tenant.admin.create_namespace(&tenant.name);
        let start = tenant.admin.get(MARKED).ok();
        let watch = |selector| {
            format!(
                "/api/v1/configmaps?watch=1&resourceVersion={}{selector}",
                version(&start)
            )
        };
        let watches =
            ["&labelSelector=marked", ""].map(|selector| tenant.admin.watch(&watch(selector)));
        Self {
            owner,
            tenant,
            objects: BTreeMap::new(),
            events: Vec::new(),
            watches,
        }
    }

    fn step(&mut self, other: &Self, random: &mut Rng, stamp: String) -> Response {
        let own = ["default", "shop", "shop", &self.tenant.name].map(String::from);
        let foreign = [
            other.tenant.name.clone(),
            other.tenant.host_namespace("shop"),
            self.tenant.host_namespace("shop"),
        ];
        let exists = random.u8(..4) > 0;
        let namespace = random
            .choice(if exists { &own[..] } else { &foreign })
            .unwrap()
            .clone();
        let name = random.choice(NAMES).unwrap();
        let collection = configmaps(&namespace);
        let key = (namespace.clone(), name.to_owned());
        let path = format!("{collection}/{name}");
        let is_present = self.objects.contains_key(&key);

        // An error repeats the name that was asked for.
        let client = if exists {
            self.tenant.admin.clone()
        } else {
            self.tenant.admin.unchecked()
        };
        let is_http1 = random.bool();
        let request = |method, path: &str| {
            if is_http1 {
                client.request(method, path).http1()
            } else {
                client.request(method, path)
            }
        };
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": name, "namespace": namespace, "labels": {"marked": "yes"}, "annotations": {"stamp": stamp}},
        });
        let if_present = if is_present { 200 } else { 404 };
        let if_absent = if exists { 201 } else { 404 };

        let (request, expected) = match random.u8(..14) {
            0..3 => (
                encode(request("POST", &collection), &object, random),
                if is_present { 409 } else { if_absent },
            ),
            3 => (encode(request("PUT", &path), &object, random), if_present),
            4 | 5 => {
                let operations = json!([{"op": "replace", "path": "/metadata/annotations/stamp", "value": stamp}]);
                let patches = [
                    ("merge", &object),
                    ("strategic-merge", &object),
                    ("json", &operations),
                ];
                let (kind, patch) = random.choice(patches).unwrap();
                (
                    request("PATCH", &path)
                        .body(&format!("application/{kind}-patch+json"), patch.to_string()),
                    if_present,
                )
            }
            6 => {
                let apply = request("PATCH", &format!("{path}?fieldManager=model&force=true"));
                let apply = apply.body(
                    "application/apply-patch+yaml",
                    serde_saphyr::to_string(&object).unwrap(),
                );
                (apply, if is_present { 200 } else { if_absent })
            }
            7 => {
                self.remove(|found| *found == key);
                return expect(request("DELETE", &path), if_present);
            }
            8 if random.u8(..3) == 0 => {
                self.remove(|found| found.0 == namespace);
                return expect(
                    request("DELETE", &format!("{collection}?labelSelector=marked")),
                    200,
                );
            }
            8 | 9 => {
                let response = expect(accept_any(request("GET", &path), random), if_present);
                assert_eq!(
                    self.stamps_in(&response),
                    Vec::from_iter(self.objects.get(&key).cloned()),
                    "{response:?}"
                );
                return response;
            }
            choice => {
                let in_namespace = format!("metadata.namespace={namespace}");
                let (path, selector) = match choice {
                    10 => (&*collection, ""),
                    11 => ("/api/v1/configmaps", &*in_namespace),
                    _ => ("/api/v1/configmaps", ""),
                };
                let path = query(
                    path,
                    &[("labelSelector", "marked"), ("fieldSelector", selector)],
                );
                let response = expect(accept_any(request("GET", &path), random), 200);
                let within = self
                    .objects
                    .iter()
                    .filter(|(found, _)| choice > 11 || found.0 == namespace);
                assert_eq!(
                    self.stamps_in(&response),
                    within.map(|(_, stamp)| stamp.clone()).collect::<Vec<_>>(),
                    "{response:?}"
                );
                return response;
            }
        };
        if expected < 300 {
            self.events.push(format!(
                "{} {namespace}/{name} {stamp}",
                if is_present { "MODIFIED" } else { "ADDED" }
            ));
            self.objects.insert(key, stamp);
        }
        expect(request, expected)
    }

    fn remove(&mut self, which: impl Fn(&(String, String)) -> bool) {
        for ((namespace, name), stamp) in self.objects.extract_if(.., |key, _| which(key)) {
            self.events
                .push(format!("DELETED {namespace}/{name} {stamp}"));
        }
    }

    /// The stamps in a response of any encoding, in their order.
    fn stamps_in(&self, response: &Response) -> Vec<String> {
        let body = response.text();
        let stamp = |rest: &str| {
            rest.chars()
                .take_while(|next| next.is_ascii_digit() || *next == '-')
                .collect::<String>()
        };
        body.split(self.owner)
            .skip(1)
            .map(|rest| format!("{}{}", self.owner, stamp(rest)))
            .collect()
    }

    fn assert_host_and_watch_agree(self) {
        let stored = self.tenant.host.get(MARKED).ok();
        let prefix = self.tenant.host_namespace("");
        let own = each(&stored["items"])
            .map(|item| &item["metadata"])
            .filter_map(|metadata| {
                let namespace = text(&metadata["namespace"]).strip_prefix(&prefix)?;
                Some((
                    (namespace.into(), text(&metadata["name"]).into()),
                    text(&metadata["annotations"]["stamp"]).into(),
                ))
            });
        assert_eq!(own.collect::<BTreeMap<_, _>>(), self.objects);

        create_marked(&self.tenant.admin, "default", "end");
        let stamp =
            |event: &Value| text(&event["object"]["metadata"]["annotations"]["stamp"]).to_owned();
        for mut watch in self.watches {
            let mut events = watch.until("ADDED default/end");
            events.pop();
            let seen = events
                .iter()
                .map(|event| format!("{} {}", Watch::summary(event), stamp(event)));
            assert_eq!(seen.collect::<Vec<_>>(), self.events);
        }
        assert!(
            self.events.len() > STEPS / 10,
            "only {} writes succeeded",
            self.events.len()
        );
    }
}

#[track_caller]
fn expect(request: Request, status: u16) -> Response {
    let response = request.send();
    assert_eq!(response.status, status, "{response:?}");
    response
}

fn accept_any(request: Request, random: &mut Rng) -> Request {
    let protobuf = format!("{PROTOBUF},application/json");
    request.header(
        "accept",
        random
            .choice(["application/json", "application/yaml", TABLE, &protobuf])
            .unwrap(),
    )
}

fn encode(request: Request, object: &Value, random: &mut Rng) -> Request {
    match random.u8(..4) {
        0 => request.json(object),
        1 => request.body("application/json", format!("{object:#}")),
        2 => request.body("application/yaml", serde_saphyr::to_string(object).unwrap()),
        _ => {
            let metadata = &object["metadata"];
            let entry = |number, key: &str, value: &Value| {
                member(
                    number,
                    &[member(1, key.as_bytes()), member(2, text(value).as_bytes())].concat(),
                )
            };
            let fields = [
                member(1, text(&metadata["name"]).as_bytes()),
                member(3, text(&metadata["namespace"]).as_bytes()),
                entry(11, "marked", &metadata["labels"]["marked"]),
                entry(12, "stamp", &metadata["annotations"]["stamp"]),
            ];
            request.body(
                PROTOBUF,
                envelope("v1", "ConfigMap", &member(1, &fields.concat())),
            )
        }
    }
}
