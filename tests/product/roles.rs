//! The password, named tokens, and what each role may do.

use std::thread;

use reqwest::{Method, blocking::RequestBuilder};

use crate::support::*;

const PASSWORD: &str = "correct horse battery";

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

/// The route that revokes it, and the token.
fn new_token(hub: &Hub, role: &str) -> (String, String) {
    let made = hub.post("tokens", json!({"name": format!("a {role}"), "role": role}));
    (format!("tokens/{}", text(&made["id"])), text(&made["token"]).to_owned())
}

/// The cookie, or the status of the refusal.
fn sign_in(hub: &Hub, secret: &str) -> Result<String, u16> {
    let request = hub.anonymous(Method::POST, "/sign-in");
    let response = request.body(json!({"secret": secret}).to_string()).send().unwrap();
    let set = response.headers().get("set-cookie").ok_or(response.status().as_u16())?;
    Ok(set.to_str().unwrap().split(';').next().unwrap().to_owned())
}

fn as_browser(hub: &Hub, cookie: &str, method: Method, route: &str) -> RequestBuilder {
    let request = hub.anonymous(method, &format!("/api/{route}"));
    request.header("cookie", cookie).header("origin", &hub.url)
}

fn me(hub: &Hub, cookie: &str) -> u16 {
    status(as_browser(hub, cookie, Method::GET, "me"))
}

fn set_password(hub: &Hub, password: &str) {
    hub.ok(Method::PUT, "password", json!({"password": password}));
}

fn audited(hub: &Hub) -> Vec<String> {
    let log = hub.get("audit");
    let events = log["events"].as_array().unwrap().iter();
    let told = events.filter(|event| event["type"] != "config_changed").map(|event| {
        let fields = ["type", "by", "token", "role"].map(|name| event[name].as_str());
        fields.into_iter().flatten().collect::<Vec<_>>().join(", ")
    });
    told.collect()
}

#[test]
fn each_role_reaches_its_own_routes_and_no_others_by_token_or_by_cookie() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let routes: [&[&str]; 3] = [
        &[
            "GET sessions",
            "GET sessions/x/events",
            "GET sessions/x/export",
            "GET approvals",
            "GET search",
            "GET usage",
            "GET configs",
            "GET me",
            "POST render/markdown",
        ],
        &[
            "POST sessions",
            "PATCH sessions/x",
            "DELETE sessions/x",
            "POST sessions/x/messages",
            "GET sessions/x/endpoint",
            "POST approvals/x",
            "GET folders",
            "GET providers",
        ],
        &[
            "GET configs/worker/test",
            "PUT configs/worker/x",
            "POST providers",
            "POST providers/models",
            "GET tokens",
            "POST tokens",
            "DELETE tokens/x",
            "PUT password",
            "GET settings",
            "GET audit",
            "GET unknown",
        ],
    ];
    for (rank, role) in ["viewer", "operator", "admin"].into_iter().enumerate() {
        let (_, token) = new_token(&hub, role);
        let cookie = sign_in(&hub, &token).unwrap();
        for (needed, routes) in routes.iter().enumerate() {
            for route in *routes {
                let (method, path) = route.split_once(' ').unwrap();
                let method: Method = method.parse().unwrap();
                let by_token = hub.anonymous(method.clone(), &format!("/api/{path}"));
                for request in
                    [by_token.bearer_auth(&token), as_browser(&hub, &cookie, method, path)]
                {
                    let status = status(request);
                    assert_eq!(
                        (status == 403, status == 401),
                        (rank < needed, false),
                        "{role}: {route}"
                    );
                }
            }
        }
    }
}

#[test]
fn a_token_is_shown_once_and_revoking_it_ends_its_cookies_and_streams() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let (route, token) = new_token(&hub, "viewer");
    let refusal =
        |name| hub.refused(Method::POST, "tokens", json!({"name": name, "role": "admin"}));
    assert_has(&refusal("a viewer"), &["409", "another name"]);
    assert_has(&refusal(" "), &["400", "a name"]);
    assert!(hub.get("tokens")["tokens"][0]["used"].is_null());

    let by_token = || hub.anonymous(Method::GET, "/api/sessions").bearer_auth(&token);
    let cookie = sign_in(&hub, &token).unwrap();
    let by_cookie = as_browser(&hub, &cookie, Method::GET, "sessions");
    let mut streams = [by_token(), by_cookie].map(|request| hub.subscribe(request));
    let mut owners = hub.subscribe(hub.request(Method::GET, "sessions"));
    assert!(streams.iter_mut().all(|stream| stream.next().is_some()) && owners.next().is_some());
    let listed = hub.get("tokens");
    assert!(listed["tokens"][0]["used"].is_string() && !listed.to_string().contains(&token));
    assert!(site.files_with("hub", &token).is_empty());

    hub.ok(Method::DELETE, &route, Value::Null);
    assert_eq!(streams.map(|mut stream| stream.next()), [None, None]);
    assert_eq!([status(by_token()), me(&hub, &cookie)], [401; 2]);
    assert_eq!(
        audited(&hub),
        [
            "token_created, a viewer, viewer",
            "signed_in, token, a viewer",
            "token_revoked, a viewer"
        ]
    );
    hub.create(json!({"launch": "local", "worker": "test"}));
    assert!(owners.next().is_some());
}

#[test]
fn changing_the_password_signs_out_only_the_browsers_that_used_it() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    assert_eq!(sign_in(&hub, PASSWORD), Err(401));
    assert_has(&hub.refused(Method::PUT, "password", json!({"password": "short"})), &["400", "12"]);
    set_password(&hub, PASSWORD);
    hub.restart();
    let old = sign_in(&hub, PASSWORD).unwrap();
    let other = sign_in(&hub, &new_token(&hub, "viewer").1).unwrap();
    assert_eq!(status(as_browser(&hub, &old, Method::GET, "tokens")), 200);
    assert!(site.files_with("hub", PASSWORD).is_empty());

    set_password(&hub, "another long password");
    assert_eq!([me(&hub, &old), me(&hub, &other)], [401, 200]);
    assert_eq!(sign_in(&hub, PASSWORD), Err(401));
    let new = sign_in(&hub, "another long password").unwrap();
    hub.ok(Method::DELETE, "password", Value::Null);
    assert_eq!(status(as_browser(&hub, &other, Method::POST, "sign-out")), 200);
    assert_eq!([me(&hub, &new), me(&hub, &other)], [401; 2]);
    let expected = [
        "password_set",
        "signed_in, password",
        "token_created, a viewer, viewer",
        "signed_in, token, a viewer",
        "password_set",
        "signed_in, password",
        "password_removed",
        "signed_out, a viewer",
    ];
    assert_eq!(audited(&hub), expected);
    assert!(!hub.get("audit").to_string().contains("argon2"));
}

#[test]
fn wrong_passwords_are_throttled_and_shut_out_neither_a_token_nor_the_link() {
    let site = Site::new();
    let hub = Hub::start(&site);
    set_password(&hub, PASSWORD);
    assert!((0..6).all(|_| sign_in(&hub, PASSWORD).is_ok()));
    let guess = || hub.anonymous(Method::POST, "/sign-in").body(r#"{"secret": "wrong"}"#);
    let at_once = [(); 8].map(|()| guess()).map(|request| thread::spawn(move || status(request)));
    let mut answers = at_once.map(|thread| thread.join().unwrap());
    answers.sort_unstable();
    assert_eq!(answers, [401, 401, 401, 401, 401, 429, 429, 429]);
    assert_eq!(sign_in(&hub, PASSWORD), Err(429));
    assert!(sign_in(&hub, &new_token(&hub, "admin").1).is_ok());
    assert_eq!(status(hub.client.get(&hub.link)), 303);
}
