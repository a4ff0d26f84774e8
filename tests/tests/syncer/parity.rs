//! The same program gets the same results on a plain cluster and in a virtual one.

use kubeveil_tests::go_client;

use crate::support::{host, plain};

#[test]
#[ignore = "needs Go"]
fn client_go() {
    go_client::assert_parity(host(), plain().admin());
}
