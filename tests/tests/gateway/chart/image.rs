//! `deploy/build-image`, around the program under test. The test with a kubelet runs the real
//! image.

use std::{fs, process::Command};

use kubeveil_tests::{Value, folder, run, source, tools};

fn build_image() -> Command {
    Command::new(source("../deploy/build-image"))
}

#[test]
fn the_archive_is_reproducible_and_has_no_root_user_and_no_shell() {
    let work = folder("image with spaces");
    let program = tools::under_test("kubeveil");
    let archives = ["first.tar", "second.tar"].map(|name| {
        run(build_image()
            .current_dir(&work)
            .arg("--binary")
            .arg(program.get_program())
            .arg(name))
        .ok();
        fs::read(work.join(name)).unwrap()
    });
    assert!(archives[0] == archives[1]);

    let tar =
        |arguments: [&str; 2]| run(Command::new("tar").current_dir(&work).args(arguments)).ok();
    let read =
        |file: &str| serde_json::from_slice::<Value>(&fs::read(work.join(file)).unwrap()).unwrap();
    tar(["-xf", "first.tar"]);
    let image = read("manifest.json")[0].take();
    assert_eq!(image["RepoTags"][0], "kubeveil:dev");
    assert_eq!(
        read(image["Config"].as_str().unwrap())["config"]["User"],
        "65532:65532"
    );
    let files = tar(["-tf", image["Layers"][0].as_str().unwrap()]);
    assert_eq!(
        files
            .lines()
            .filter(|file| file.contains("bin/"))
            .collect::<Vec<_>>(),
        ["usr/bin/", "usr/bin/kubeveil"]
    );
    assert!(files.contains("etc/ssl/certs/ca-certificates.crt"));
}

#[test]
fn a_mistake_is_named_before_anything_is_built() {
    for (arguments, cause) in [
        ("", "name the archive"),
        ("--syncer 1.20 out.tar", "the versions are 1.31"),
        ("--tag a:b out.tar", "cannot be a tag"),
        ("missing/out.tar", "cannot write"),
        ("--binary missing out.tar", "No such file"),
        ("--binary /bin/true out.tar", "is not kubeveil"),
    ] {
        run(build_image().args(arguments.split_whitespace())).fails(cause);
    }
}
