//! Who may use a Hub, and when one may start.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use reqwest::{Method, blocking::RequestBuilder};

use crate::support::*;

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

#[test]
fn every_api_route_demands_the_token_even_on_loopback() {
    let site = Site::new();
    let hub = Hub::start(&site);
    for route in [
        "GET sessions",
        "POST sessions",
        "GET sessions/x",
        "DELETE sessions/x",
        "GET sessions/x/events",
        "POST sessions/x/messages",
        "POST sessions/x/stop",
        "POST sessions/x/apply",
        "GET approvals",
        "POST approvals/x",
        "GET configs",
        "PUT configs/worker/x",
        "GET providers",
        "POST providers",
        "GET folders",
        "POST sign-in",
        "GET unknown",
    ] {
        let (method, path) = route.split_once(' ').unwrap();
        let request = || hub.anonymous(method.parse().unwrap(), &format!("/api/{path}"));
        assert_eq!(
            [
                status(request()),
                status(request().bearer_auth("wrong")),
                status(request().bearer_auth(""))
            ],
            [401; 3],
            "{route}"
        );
    }
    assert_eq!(status(hub.anonymous(Method::GET, "/healthz")), 200);
}

#[test]
fn a_foreign_host_or_origin_is_refused_even_with_the_token() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let with =
        |name: &str, value: &str| status(hub.request(Method::GET, "sessions").header(name, value));
    let foreign_hosts =
        ["other.example", "localhost.other.example:8800", "127.0.0.1.other.example"];
    assert_eq!(foreign_hosts.map(|host| with("host", host)), [403; 3]);
    assert_eq!(["localhost:9", "[::1]:9"].map(|host| with("host", host)), [200; 2]);
    assert_eq!(
        ["http://other.example", "http://127.0.0.1:9", "null"].map(|origin| with("origin", origin)),
        [403; 3]
    );
    assert_eq!(with("origin", &hub.url), 200);
}

#[test]
fn the_link_signs_one_browser_in_and_its_cookie_outlasts_the_hub() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    let follow = |path: &str| hub.anonymous(Method::GET, path).send().unwrap();
    let link = hub.link.strip_prefix(&hub.url).unwrap();
    let (wrong, first, second) = (follow("/sign-in?code=wrong"), follow(link), follow(link));
    assert_eq!(
        [&wrong, &first, &second].map(|response| response.status().as_u16()),
        [401, 303, 401]
    );
    assert!(
        !wrong.headers().contains_key("set-cookie") && !second.headers().contains_key("set-cookie")
    );
    let set = first.headers()["set-cookie"].to_str().unwrap();
    assert_has(set, &["; HttpOnly", "; SameSite=Strict"]);
    let cookie = set.split(';').next().unwrap();
    assert!(site.files_with("hub", cookie.split_once('=').unwrap().1).is_empty());

    hub.restart();
    let with = |method, cookie: &str| {
        hub.anonymous(method, "/api/providers").header("cookie", format!("a=b; {cookie}"))
    };
    assert_eq!(
        [status(with(Method::GET, cookie)), status(with(Method::GET, &format!("{cookie}0")))],
        [200, 401]
    );
    let change = || with(Method::POST, cookie).body(r#"{"provider": "demo"}"#);
    assert_eq!([status(change()), status(change().header("origin", &hub.url))], [403, 200]);
}

#[test]
fn without_a_given_token_the_hub_makes_a_private_one_and_keeps_it() {
    let site = Site::new();
    let mut hub = Hub::with_env(&site, &[("SIMPLEX_TOKEN", "")]);
    let token = site.read("hub/token");
    hub.restart();
    assert_eq!(status(hub.anonymous(Method::GET, "/api/sessions").bearer_auth(&token)), 200);
    for file in ["hub/token", "hub/hub.sqlite3", "hub/hub.sqlite3-wal"] {
        assert_eq!(
            fs::metadata(site.path(file)).unwrap().permissions().mode() & 0o777,
            0o600,
            "{file}"
        );
    }
}

#[test]
fn a_taken_port_or_data_directory_is_named_with_its_remedy() {
    let site = Site::new();
    let start = |folder, listen| {
        Run::of(&mut site.command(&["hub", "--data-dir", folder, "--listen", listen]))
            .exits(2)
            .stderr
    };
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_has(&start("../new", &address), &[&address, "already in use", "--listen"]);
    assert_has(&start("../new", "8800"), &["HOST:PORT"]);
    assert!(!site.path("new").exists());
    let _first = Hub::start(&site);
    assert_has(&start("../hub", "127.0.0.1:0"), &["Another Hub, process ", "--data-dir"]);
}
