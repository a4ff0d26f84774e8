//! Generates the gRPC services. The messages are written in Rust, so that a build needs no
//! `protoc`.

use tonic_build::manual::{Builder, Method, Service};

fn main() {
    let syncer = service(
        "VCluster",
        &[
            ("register_plugin", "RegisterPlugin", "Registration", "Empty"),
            ("get_context", "GetContext", "Empty", "Context"),
            ("register", "Register", "PluginInfo", "Context"),
            ("is_leader", "IsLeader", "Empty", "LeaderInfo"),
        ],
    );
    let plugin = service(
        "Plugin",
        &[("mutate", "Mutate", "MutateRequest", "MutateResult")],
    );
    Builder::new()
        .build_transport(false)
        .compile(&[syncer, plugin]);
    println!("cargo::rerun-if-changed=build.rs");
}

/// Each method is its name in Rust, its name on the wire, its request and its reply.
fn service(name: &str, methods: &[(&str, &str, &str, &str)]) -> Service {
    let mut service = Service::builder().package("remote").name(name);
    for (name, route, request, reply) in methods {
        let method = Method::builder()
            .name(name)
            .route_name(route)
            .input_type(format!("crate::protocol::{request}"))
            .output_type(format!("crate::protocol::{reply}"))
            .codec_path("tonic_prost::ProstCodec");
        service = service.method(method.build());
    }
    service.build()
}
