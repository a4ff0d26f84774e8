//! Discovery and OpenAPI show a tenant its own kinds, and nobody else's.

use kubeveil_tests::{Client, Gateway, Response, Tenant, eventually, json};

use super::{CRDS, await_established, crd, crd_in, install, object};
use crate::support::{discover, install_crd, text};

const GNOSTIC: &str = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf";

fn get(client: &Client, path: &str, accept: &str, tag: &str) -> Response {
    client
        .request("GET", path)
        .header("accept", accept)
        .header("if-none-match", tag)
        .send()
}

#[test]
fn a_new_kind_is_there_at_once_on_another_replica() {
    let tenant = Tenant::create();
    let replica = Gateway::replica().start();
    let elsewhere = tenant.admin.at(&replica.url());
    for kind in ["Ant", "Bee", "Cat"] {
        let mut definition = crd_in(&format!("{}.test", kind.to_lowercase()), kind, "Cluster");
        definition["spec"]["names"]["shortNames"] = json!(["pet"]);
        tenant.admin.post(CRDS, &definition).ok();
        await_established(&tenant.admin, &definition);
        let plural = text(&definition["spec"]["names"]["plural"]);
        let api = format!("/apis/{}/v1", text(&definition["spec"]["group"]));
        elsewhere.get(&format!("{api}/{plural}?limit=1")).ok();
        let listed = eventually("the host's own discovery", || elsewhere.get(&api).result());
        assert_eq!(listed["resources"][0]["shortNames"], json!(["pet"]));
    }
}

#[test]
fn openapi_has_its_own_and_the_shared_kinds_alone() {
    let [tenant, other] = [Tenant::create(), Tenant::create()];
    install_crd(&tenant.host, "example.com", "Widget");
    install_crd(&tenant.host, "example.com", "Lever");
    install_crd(&tenant.host, "private.example.com", "Vault");
    install(&other.admin, &crd("Rival", "Namespaced"));
    // Its schemas' names start like those of Kubernetes' own kinds.
    let mut disguised = crd_in("rival.api.k8s.io", "Rival", "Cluster");
    disguised["metadata"]["annotations"] = json!({"api-approved.kubernetes.io": "unapproved"});
    install(&other.admin, &disguised);
    install(&tenant.admin, &crd("Mine", "Namespaced"));
    eventually("the host to publish them", || {
        let all = tenant.host.get("/openapi/v2").text();
        [".v1.Mine", ".v1.Rival", ".v1.Lever", ".v1.Vault"]
            .iter()
            .all(|kind| all.contains(kind))
            .then_some(())
            .ok_or(())
    });

    let index = eventually("the host's index to have them", || {
        let index = tenant.admin.get("/openapi/v3").ok();
        let has = |path: &str| index["paths"].get(path).is_some();
        (has("apis/own.test/v1") && has("apis/example.com/v1"))
            .then(|| index.clone())
            .ok_or(index.to_string())
    });
    let url = |group: &str| {
        text(&index["paths"][format!("apis/{group}/v1")]["serverRelativeURL"]).to_owned()
    };
    let v3 = [url("own.test"), url("example.com")]
        .map(|url| tenant.admin.get(&url).ok().to_string())
        .concat();
    let [json, gnostic] = ["application/json", GNOSTIC]
        .map(|accept| get(&tenant.admin, "/openapi/v2", accept, "none").text());
    serde_json::from_str::<serde_json::Value>(&json).unwrap();
    for document in [v3 + &index.to_string(), json, gnostic] {
        for shown in [
            "test.own.v1.Mine",
            "listOwnTestV1NamespacedMine",
            "com.example.v1.WidgetList",
        ] {
            assert!(document.contains(shown), "{shown} is missing");
        }
        let in_ids = tenant.name.replacen('k', "K", 1);
        for hidden in [
            "Rival",
            "Lever",
            "levers",
            "private.example",
            "Vault",
            "stored.kubeveil.dev",
            &tenant.name,
            &in_ids,
        ] {
            let found = document
                .find(hidden)
                .map(|at| String::from_utf8_lossy(&document.as_bytes()[at - 80..at + 80]));
            assert_eq!(found, None, "{hidden} is shown");
        }
    }
    for group in [
        "private.example.com",
        "host:private.example.com",
        &other.host_group("own.test"),
    ] {
        for root in ["/apis", "/openapi/v3/apis"] {
            let answer = tenant.admin.unchecked().get(&format!("{root}/{group}/v1"));
            assert_eq!(answer.status, 404, "{answer:?}");
        }
    }
    assert!(
        discover(&tenant.admin)
            .iter()
            .all(|resource| resource.plural != "rivals")
    );
    // This one reads the protobuf, and fails on a reference that leads nowhere.
    assert!(
        tenant
            .admin
            .kubectl("explain mines --output plaintext-openapiv2")
            .ok()
            .contains("own.test/v1")
    );
}

#[test]
fn tags_and_hashes_follow_the_tenants_own_schemas() {
    let [tenant, other] = [Tenant::create(), Tenant::create()];
    let mine = crd("Mine", "Cluster");
    install(&tenant.admin, &mine);
    tenant
        .admin
        .post("/apis/own.test/v1/mines", &object("Mine", "a"))
        .ok();
    let url = || {
        eventually("the index", || {
            let index = tenant.admin.get("/openapi/v3").ok();
            index["paths"]["apis/own.test/v1"]["serverRelativeURL"]
                .as_str()
                .map(String::from)
                .ok_or(())
        })
    };
    let first_url = url();
    let first = tenant.admin.get(&first_url);
    assert!(
        first.header("cache-control").contains("immutable"),
        "{first:?}"
    );
    assert!(first_url.ends_with(first.header("etag").trim_matches('"')));
    assert_eq!(
        get(
            &tenant.admin,
            &first_url,
            "application/json",
            first.header("etag")
        )
        .status,
        304
    );

    // Other tests may share a further CRD meanwhile, which rightly changes the tags.
    let mut round = 0;
    eventually("a neighbour's CRD to change no tag", || {
        let documents = [
            (
                "/apis",
                "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
            ),
            ("/openapi/v2", GNOSTIC),
        ];
        let tags = documents.map(|(path, accept)| {
            get(&tenant.admin, path, accept, "none")
                .header("etag")
                .to_owned()
        });
        round += 1;
        install(&other.admin, &crd(&format!("Rival{round}"), "Cluster"));
        let codes =
            [0, 1].map(|at| get(&tenant.admin, documents[at].0, documents[at].1, &tags[at]).status);
        if codes == [304; 2] {
            Ok(())
        } else {
            Err(codes)
        }
    });

    let before = get(&tenant.admin, "/openapi/v2", GNOSTIC, "none");
    let mut versions = mine["spec"]["versions"].clone();
    versions[0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "description": "Now described."});
    tenant
        .admin
        .patch(
            &super::path_of(&mine),
            &json!({"spec": {"versions": versions}}),
        )
        .ok();
    let second_url = eventually("a new hash", || {
        Some(url()).filter(|url| *url != first_url).ok_or(())
    });
    let moved = tenant.admin.get(&first_url);
    assert_eq!(
        (moved.status, moved.header("location")),
        (301, &*second_url)
    );
    eventually("a new document", || {
        get(&tenant.admin, "/openapi/v2", GNOSTIC, before.header("etag"))
            .text()
            .contains("Now described.")
            .then_some(())
            .ok_or(())
    });
}
