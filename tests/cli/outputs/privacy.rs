//! An output has no more readers than its inputs.

use std::os::unix::fs::MetadataExt;

use super::{Desk, NOBODY, WRITERS};

#[test]
fn every_output_is_as_private_as_its_input_even_where_it_replaces_a_public_file() {
    for desk in Desk::for_each_user() {
        for mode in ["600", "640", "644"] {
            for writer in WRITERS {
                let agent = format!("agent {}", writer.replace("IN", "in.json"));
                desk.run(&format!(
                    "chmod {mode} in.json; rm -f new old; echo > old; {agent} new; {agent} old"
                ));
                assert_eq!(
                    [desk.mode("new"), desk.mode("old")],
                    [mode, mode],
                    "{agent}"
                );
            }
        }
    }
}

#[test]
fn the_most_private_of_all_that_is_read_decides() {
    for desk in Desk::for_each_user() {
        desk.run("mkdir open closed; cp in.json open/a; cp in.json open/b; cp in.json closed/a");
        desk.run("chmod 600 in.json open/b; chmod 700 closed");
        for (script, mode) in [
            ("agent slices other.json in.json -o out", "600"),
            ("agent slices open -o out", "600"),
            ("agent slices closed -o out", "600"),
            ("agent slices -o out < in.json", "600"),
            ("agent slices - -o out < other.json", "644"),
            ("cat in.json | agent slices -o out", "600"),
            ("agent query \"vacuum into 'out'; select 1\" in.json", "600"),
        ] {
            desk.run(&format!("rm -f out; {script}"));
            assert_eq!(desk.mode("out"), mode, "{script}");
        }
    }
}

#[test]
fn folders_and_all_in_them_are_private_too() {
    for desk in Desk::for_each_user() {
        desk.run("mkdir logs; printf '@comm[7]: a\\n@sum_exec_runtime[7]: 25\\n' > logs/pertask.bpftrace.output");
        for (file_mode, folder_mode) in [("600", "700"), ("640", "750"), ("644", "755")] {
            desk.run(&format!(
                "rm -rf out logs/taskstat-workload; chmod {file_mode} in.json logs/*"
            ));
            desk.run("agent convert in.json --to parquet -o out/tables; agent report in.json -o out/site/");
            desk.run("agent tasks -d logs");

            let modes = |kind| {
                desk.run(&format!(
                    "find out logs/taskstat-workload -type {kind} -printf '%m\\n' | sort -u"
                ))
            };
            assert_eq!(
                [modes("f").trim(), modes("d").trim()],
                [file_mode, folder_mode]
            );
        }
    }
}

#[test]
fn a_replaced_file_keeps_its_permissions_and_the_umask_still_applies_to_a_new_one() {
    let desk = Desk::of(None);
    desk.run("echo > shared; chmod 664 shared; echo > secret; chmod 600 secret");
    desk.run("agent slices in.json -o shared; agent slices in.json -o secret; umask 027; agent slices in.json -o new");
    assert_eq!(
        ["shared", "secret", "new"].map(|name| desk.mode(name)),
        ["664", "600", "640"]
    );
}

/// Only root can give a file to a group of which the user is no member.
#[test]
fn group_permissions_pass_only_to_the_same_group() {
    let [root, nobody] = &Desk::for_each_user()[..] else {
        crate::record::machine::skip("it needs root");
        return;
    };
    for desk in [root, nobody] {
        desk.run("chmod 640 in.json");
        std::os::unix::fs::chown(desk.path("in.json"), None, Some(NOBODY - 1)).unwrap();
        desk.run("agent slices in.json -o out");
    }
    assert_eq!(
        (
            root.mode("out").as_str(),
            root.path("out").metadata().unwrap().gid()
        ),
        ("640", NOBODY - 1)
    );
    assert_eq!(nobody.mode("out"), "600");
}

#[test]
fn group_bits_that_stand_for_an_access_control_list_are_not_copied() {
    let desk = Desk::of(None);
    // The list of `setfacl -m u:65534:r` on a file of mode 600: the owner, that user, the group, the mask, the others.
    let entries = [
        (0x01u16, 6u16, u32::MAX),
        (0x02, 4, NOBODY),
        (0x04, 0, u32::MAX),
        (0x10, 4, u32::MAX),
        (0x20, 0, u32::MAX),
    ];
    let mut acl = 2u32.to_le_bytes().to_vec();
    for (tag, permissions, id) in entries {
        acl.extend(
            [
                &tag.to_le_bytes()[..],
                &permissions.to_le_bytes(),
                &id.to_le_bytes(),
            ]
            .concat(),
        );
    }
    let set = rustix::fs::setxattr(
        desk.path("in.json"),
        "system.posix_acl_access",
        &acl,
        rustix::fs::XattrFlags::empty(),
    );
    if set == Err(rustix::io::Errno::OPNOTSUPP) {
        return eprintln!("skipped: this file system has no access control lists");
    }

    desk.run("agent slices in.json -o out");
    assert_eq!([desk.mode("in.json"), desk.mode("out")], ["640", "600"]);
}

#[test]
fn a_site_keeps_the_readers_that_it_has() {
    for desk in Desk::for_each_user() {
        let modes = || desk.run("find site -type f -printf '%m\\n' | sort -u");
        desk.run(
            "chmod 600 in.json; agent report in.json -o site/; agent report other.json -o site/",
        );
        assert_eq!(modes(), "600\n");

        desk.run("chmod -R a+rX site; agent report in.json -o site/");
        assert_eq!(modes(), "644\n");
    }
}
