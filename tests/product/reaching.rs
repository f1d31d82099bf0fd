//! The Hub's settings file, TLS, and service behind a proxy.

use std::{net::TcpStream, time::Duration};

use reqwest::{
    Certificate, Method,
    blocking::{Client, Response},
    redirect::Policy,
};

use crate::support::*;

const SETTINGS: &str = "hub/hub.config.jsonc";

/// Starts the Hub again with these settings and a `listen`. Its `url` is then that address.
fn restart_with(site: &Site, hub: &mut Hub, mut settings: Value) -> Running {
    hub.kill();
    let listen = format!("127.0.0.1:{}", free_port());
    let scheme = if settings["tls"].is_null() { "http" } else { "https" };
    hub.url = format!("{scheme}://{listen}");
    settings["listen"] = listen.into();
    site.write(SETTINGS, settings.to_string());
    let mut command = site.command(&["hub", "--data-dir", "../hub"]);
    let process = Running::start(command.env("SIMPLEX_TOKEN", "token-for-the-tests"));
    hub.link = process.wait_for_line("/sign-in").trim().to_owned();
    process
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

/// Writes `NAME.pem` and `NAME.key`.
fn certify(site: &Site, name: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.write(format!("hub/{name}.pem"), made.cert.pem());
    site.write(format!("hub/{name}.key"), made.signing_key.serialize_pem());
}

#[test]
fn the_settings_file_is_seeded_and_kept_and_the_flag_beats_it() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    assert_has(&site.read(SETTINGS), &["// \"listen\"", "// \"public_url\"", "// \"tls\""]);
    hub.restart();
    let unusable = r#"{"listen": "not an address:1"}"#;
    site.write(SETTINGS, unusable);
    hub.restart();
    assert_eq!(site.read(SETTINGS), unusable);
    assert_has(text(&hub.get("settings")["file"]), &[SETTINGS]);
}

#[test]
fn a_wrong_setting_stops_the_hub_and_is_named_with_its_line() {
    let site = Site::new();
    certify(&site, "a");
    certify(&site, "b");
    for (line, said) in [
        (r#""publicurl": "x""#, "publicurl: unknown key. Correct or remove it. Did you mean"),
        (r#""colour": 1"#, "colour: unknown key. Correct or remove it."),
        (r#""listen": "8800""#, "listen: must be HOST:PORT"),
        (r#""public_url": "example.com""#, "public_url: must be an http or https"),
        (r#""public_url": "https://example.com/?a""#, "public_url: must be an http or https"),
        (r#""tls": {"key": "a.key"}"#, "tls: the key `certificate` is missing"),
        (r#""tls": {"certificate": "no.pem", "key": "a.key"}"#, "tls.certificate: cannot use"),
        (r#""tls": {"certificate": "a.key", "key": "a.key"}"#, "tls.certificate: cannot use"),
        (r#""tls": {"certificate": "a.pem", "key": "a.pem"}"#, "tls.key: cannot use"),
        (r#""tls": {"certificate": "a.pem", "key": "b.key"}"#, "tls: cannot be used"),
    ] {
        site.write(SETTINGS, format!("// Mine.\n{{\n  {line}\n}}\n"));
        let mut command = site.command(&["hub", "--data-dir", "../hub", "--listen", "127.0.0.1:0"]);
        assert_has(
            &Run::of(&mut command).exits(2).stderr,
            &[&format!("hub.config.jsonc:3: {said}")],
        );
    }
}

#[test]
fn with_a_certificate_the_hub_speaks_https_and_a_silent_client_holds_up_nobody() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    certify(&site, "own");
    let tls = json!({"tls": {"certificate": "own.pem", "key": "own.key"}});
    let _process = restart_with(&site, &mut hub, tls);
    let trusted = Certificate::from_pem(site.read("hub/own.pem").as_bytes()).unwrap();
    let client = Client::builder().no_proxy().tls_certs_only([trusted]).redirect(Policy::none());
    // Less than the Hub's patience with the silent ones together.
    hub.client = client.timeout(Duration::from_secs(30)).build().unwrap();
    let _silent = [(); 8].map(|()| TcpStream::connect(&hub.url["https://".len()..]).unwrap());

    assert!(hub.link.starts_with(&hub.url), "{}", hub.link);
    assert_has(header(&hub.client.get(&hub.link).send().unwrap(), "set-cookie"), &["; Secure"]);
    assert!(hub.client.get(hub.url.replace("https", "http")).send().is_err());
    assert_eq!(hub.get("me"), json!({"role": "admin", "token": null}));
}

#[test]
fn a_public_url_is_served_whether_or_not_the_proxy_strips_its_path() {
    let site = Site::new();
    let mut hub = Hub::start(&site);
    let public = "https://hub.example/tools/simplex";
    let _process = restart_with(&site, &mut hub, json!({"public_url": public}));
    let get = |path: &str| hub.anonymous(Method::GET, path).header("host", "hub.example");

    let entered = get(hub.link.strip_prefix(public).unwrap()).send().unwrap();
    assert_eq!(header(&entered, "location"), "./");
    let cookie = header(&entered, "set-cookie");
    assert_has(cookie, &["; Path=/tools/simplex/;", "; Secure"]);
    let cookie = cookie.split(';').next().unwrap();
    let status = |path: &str| get(path).header("cookie", cookie).send().unwrap().status().as_u16();
    for path in ["/", "/main.js", "/healthz", "/api/configs/worker/test", "/api/audit?after=1"] {
        assert_eq!([status(path), status(&format!("/tools/simplex{path}"))], [200; 2], "{path}");
    }
    assert_eq!(status("/tools/simplexmain.js"), 404);
    assert_eq!(header(&get("/tools/simplex").send().unwrap(), "location"), "/tools/simplex/");

    let with = |name: &str, value: &str| {
        hub.request(Method::POST, "sign-in").header(name, value).send().unwrap()
    };
    let origins = ["https://hub.example", "http://hub.example", "https://other.example"];
    assert_eq!(origins.map(|origin| with("origin", origin).status().as_u16()), [200, 403, 403]);
    assert_eq!(with("host", "other.example").status().as_u16(), 403);
    assert_has(header(&with("origin", &hub.url), "set-cookie"), &["; Path=/; Max-Age"]);

    site.write(
        "hub/configs/launch/hand.jsonc",
        r#"{"management": {"target": {"kind": "manual"}}}"#,
    );
    let id = hub.create(json!({"launch": "hand", "worker": "test"}));
    assert_eq!(
        hub.get(&format!("sessions/{id}/endpoint"))["endpoint"],
        format!("wss://hub.example/tools/simplex/workers/{id}")
    );
}
