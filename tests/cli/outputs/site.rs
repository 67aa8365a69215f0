//! A site overwrites and deletes only what the agent wrote.

use super::Desk;
use crate::support::repository;

#[test]
fn a_strangers_file_with_a_name_that_the_site_needs_stops_the_report() {
    for desk in Desk::for_each_user() {
        let names = [
            "index.html",
            "viewer.html",
            "viewer.js",
            "viewer.wasm",
            "viewer.css",
            "example.twl",
        ];
        for name in names.into_iter().chain(["tracewell-site.json"]) {
            desk.run(&format!("rm -rf site; mkdir site; echo mine > site/{name}"));
            assert!(
                desk.refused("agent report in.json -o site/", 1)
                    .contains(name)
            );

            desk.run(&format!(
                "rm -r site; agent report in.json -o site/; echo mine >> site/{name}"
            ));
            assert!(
                desk.refused("agent report in.json -o site/", 1)
                    .contains(name)
            );
        }
        desk.run("rm -r site; mkdir site; ln -s ../not-yet site/viewer.js");
        desk.refused("agent report -o site/", 1);
    }
}

#[test]
fn files_that_are_named_like_runs_are_neither_overwritten_nor_deleted() {
    for desk in Desk::for_each_user() {
        let theirs = [
            "run-0001.html",
            "traces/run-0002.twl",
            "traces/run-0003.json",
            "run-0004.html",
            "traces/.lock",
        ];
        for name in theirs {
            desk.run(&format!("mkdir -p site/traces; echo mine > site/{name}"));
        }
        desk.run("agent report in.json -o site/; echo mine > site/traces/run-0005.twl.001");
        desk.run("agent report in.json -o site/ --keep 1");

        for name in theirs.into_iter().chain(["traces/run-0005.twl.001"]) {
            assert_eq!(desk.text(&format!("site/{name}")), "mine\n", "{name}");
        }
        assert_eq!(
            desk.run("ls site/run-*"),
            "site/run-0001.html\nsite/run-0004.html\nsite/run-0006.html\n"
        );
        assert!(!desk.path("site/traces/run-0005.twl").exists());
    }
}

#[test]
fn keep_leaves_a_run_in_which_a_file_was_replaced() {
    let desk = Desk::of(None);
    desk.run("agent report in.json -o site/; agent convert in.json --end +1ms -o site/traces/run-0001.twl");
    let replaced = desk.files()["site/traces/run-0001.twl"].clone();

    desk.run("for run in 2 3; do agent report in.json -o site/ --keep 1; done");
    assert_eq!(desk.files()["site/traces/run-0001.twl"], replaced);
    assert_eq!(
        desk.run("ls site/run-*"),
        "site/run-0001.html\nsite/run-0003.html\n"
    );
    assert_eq!(
        desk.text("site/index.html"),
        desk.text("site/run-0003.html")
    );
}

#[test]
fn a_site_neither_overwrites_nor_removes_its_input() {
    let desk = Desk::of(None);
    desk.run("agent report in.json -o site/");

    assert!(
        desk.refused("agent report site/traces/run-0001.twl -o site/ --keep 1", 2)
            .contains("--keep would remove")
    );
    desk.refused("agent report site/example.twl -o site/", 2);
    desk.run("agent report site/traces/run-0001.twl -o site/ --keep 2");
}

#[test]
fn a_site_takes_a_newer_viewer_and_survives_a_checkout_that_changes_line_endings() {
    let desk = Desk::of(None);
    desk.run("agent report in.json -o site/; sed -i 's/$/\\r/' site/*.html site/*.json site/traces/*.json");
    desk.sandbox.write("viewer/viewer.js", "newer");

    desk.run("agent report in.json -o site/ --keep 1");
    assert_eq!(desk.text("site/viewer.js"), "newer");
    assert_eq!(desk.run("ls site/traces"), "run-0002.json\nrun-0002.twl\n");
}

#[test]
fn a_site_of_the_first_release_takes_new_runs_and_gives_up_old_ones() {
    let desk = Desk::of(None);
    desk.run(&format!(
        "cp -r {} site",
        repository().join("tests/samples/v1-site").display()
    ));

    desk.run("agent report in.json -o site/ --title third");
    let index = desk.text("site/index.html");
    for link in [
        "run-0001.html\">first<",
        "run-0002.html\">second<",
        "run-0003.html\">third<",
    ] {
        assert!(index.contains(link), "{link}");
    }
    assert!(
        desk.run("agent slices site/traces/run-0002.before.twl")
            .contains("old")
    );

    desk.run("agent report in.json -o site/ --keep 2");
    assert_eq!(
        desk.run("ls site/traces"),
        "run-0003.json\nrun-0003.twl\nrun-0004.json\nrun-0004.twl\n"
    );
}

#[test]
fn jobs_that_add_to_one_site_at_once_all_get_their_run() {
    let desk = Desk::of(None);
    desk.run(
        "for job in 1 2 3 4 5 6; do agent report in.json -o site/ --title job$job & done; wait",
    );

    let index = desk.text("site/index.html");
    assert!(
        (1..=6).all(|job| index.contains(&format!(">job{job}</a>"))),
        "{index}"
    );
}
