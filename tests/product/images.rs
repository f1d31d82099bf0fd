//! Images in messages and from `read_file`.

use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;

use crate::support::*;

fn read(path: &str) -> Step {
    call("read_file", json!({"path": path}))
}

fn noise(side: u32, format: image::ImageFormat) -> Vec<u8> {
    let (mut rng, mut bytes) = (fastrand::Rng::with_seed(1), std::io::Cursor::new(Vec::new()));
    let picture =
        image::RgbImage::from_fn(side, side, |_, _| image::Rgb([0; 3].map(|_| rng.u8(..))));
    image::DynamicImage::from(picture).write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

#[test]
fn each_format_is_shown_a_messages_image_and_a_files_which_is_stored_once() {
    let picture = noise(64, image::ImageFormat::Png);
    let data = BASE64_STANDARD.encode(&picture);
    for plugin in PLUGINS {
        let site = Site::with(
            json!({"providers": {"p": {"plugin": plugin}}, "persistence": {"backend": "sqlite"}}),
        );
        site.write("work/no-extension", &picture);
        site.model.will([read("no-extension"), say("done")]);
        site.ask_with(&["--image", "no-extension", "look"]).completed();
        let counts: Vec<_> =
            site.model.received().iter().map(|r| r.raw.matches(&data).count()).collect();
        assert_eq!(counts, [1, 2], "{plugin}");
        let db = rusqlite::Connection::open(site.in_session("state/state.sqlite3")).unwrap();
        let sql = "SELECT (SELECT count(*) FROM blobs WHERE text = ?1) + (SELECT count(*) FROM events WHERE instr(body, ?1))";
        assert_eq!(db.query_row(sql, [&data], |row| row.get(0)), Ok(1));
    }
}

#[test]
fn a_false_or_damaged_image_is_refused_and_a_large_one_is_scaled_down() {
    let site = Site::new();
    site.write("work/page.jpg", "<html>Not found</html>");
    site.write("work/cut.png", &noise(64, image::ImageFormat::Png)[..5000]);
    site.write("work/wide.png", png(9000, 900));
    site.write("work/heavy.png", noise(700, image::ImageFormat::Png));
    site.write("work/old.gif", noise(20, image::ImageFormat::Gif));
    site.model.will(["page.jpg", "cut.png", "wide.png", "heavy.png", "old.gif"].map(read));
    site.model.will([say("done")]);
    let events = site.ask("go").completed().events;
    assert_eq!(
        results(&events)[0],
        "error: Cannot read page.jpg: it is not a PNG, JPEG, GIF or WebP image."
    );
    assert_has(&results(&events)[1], &["error: Cannot read cut.png: it is damaged"]);
    let shown = of_type(&events, "tool_result").into_iter().skip(2).map(|result| {
        let bytes = BASE64_STANDARD.decode(text(&result["images"][0]["data"])).unwrap();
        let picture = image::load_from_memory(&bytes).unwrap();
        assert!(bytes.len() <= 600 << 10);
        (text(&result["images"][0]["media_type"]), picture.width(), picture.height())
    });
    assert_eq!(
        shown.collect::<Vec<_>>(),
        [("image/png", 1568, 157), ("image/jpeg", 700, 700), ("image/png", 20, 20)]
    );
    assert_has(
        &site.ask_with(&["-i", "page.jpg", "look"]).exits(2).stderr,
        &["Cannot use the image page.jpg: it is not"],
    );
}

#[test]
fn a_photo_is_turned_upright_and_loses_its_metadata() {
    use image::ImageEncoder;
    let mut photo = Vec::new();
    let mut encoder = image::codecs::jpeg::JpegEncoder::new(&mut photo);
    let turned = b"MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01\0\x06\0\0\0\0\0\0WHERE";
    encoder.set_exif_metadata(turned.to_vec()).unwrap();
    encoder.write_image(&[0; 40 * 10], 40, 10, image::ExtendedColorType::L8).unwrap();
    let site = Site::new();
    site.write("work/photo.jpg", photo);
    site.model.will([say("done")]);
    let events = site.ask_with(&["-i", "photo.jpg", "look"]).completed().events;
    let image = &of_type(&events, "input")[0]["images"][0];
    assert_eq!([&image["width"], &image["height"]], [10, 40]);
    assert!(
        !String::from_utf8_lossy(&BASE64_STANDARD.decode(text(&image["data"])).unwrap())
            .contains("WHERE")
    );
}

#[test]
fn an_image_that_the_provider_rejects_is_never_sent_again_and_the_others_stay() {
    let site = Site::new();
    let [good, bad] = [png(5, 5), png(6, 6)].map(|bytes| BASE64_STANDARD.encode(bytes));
    site.write("work/good.png", png(5, 5));
    site.write("work/bad.png", png(6, 6));
    let refused = bad.clone();
    site.model.reject(move |messages| messages.to_string().contains(&refused).then_some("Nope."));
    site.model.will([read("good.png"), read("bad.png"), say("done"), say("more")]);
    assert_eq!(
        fields(&site.ask("go").completed().events, "amended", "amendment"),
        ["withhold_new_images"]
    );
    assert!(of_type(&site.ask("again").completed().events, "retry").is_empty());
    let sent = site.model.received().pop().unwrap().raw;
    assert!(sent.contains(&good) && !sent.contains(&bad) && sent.contains("refused this image"));
    site.model.reject(|_| None);
    site.model.will([say("done")]);
    site.ask_with(&["-m", "p/other", "again"]).completed();
    assert_has(&site.model.received().pop().unwrap().raw, &[&bad]);
}

#[test]
fn an_image_is_kept_when_leaving_it_out_does_not_help() {
    let site = Site::new();
    site.write("work/a.png", png(5, 5));
    site.model.will([
        Step::error(404, "No such model"),
        Step::error(404, "No such model"),
        say("done"),
    ]);
    site.ask_with(&["-i", "a.png", "look"]).exits(1);
    site.ask("/continue").completed();
    assert_has(&site.model.received().pop().unwrap().raw, &["data:image/png;base64,"]);
}

#[test]
fn a_driver_that_cannot_see_reads_what_the_assist_model_saw() {
    let site = Site::new();
    site.write("work/a.png", png(5, 5));
    site.configure(json!({"providers": {"p": {"images": false}}}));
    site.results_of([read("a.png")]);
    assert_has(
        last_text(&site.model.last_request()),
        &["[Image a.png, 5×5] You cannot see images."],
    );
    assert!(!site.model.last_request()["tools"].to_string().contains("describe_image"));

    let site = Site::new();
    site.write("work/a.png", png(5, 5));
    site.configure(json!({"providers": {"eyes": site.provider("google", "g", json!({}))}, "modality_assist_model": "eyes"}));
    let asking = call("describe_image", json!({"path": "a.png", "question": "How dark?"}));
    site.model.will([
        say("A black square."),
        read("a.png"),
        asking,
        say("Very."),
        say("done"),
        say("more"),
    ]);
    site.ask_with(&["-i", "a.png", "look"]).completed();
    site.ask("again").completed();
    let received = site.model.received();
    let seen: Vec<_> = received.iter().map(|r| (r.model(), r.raw.contains("image/png"))).collect();
    assert_eq!(
        seen,
        [("g", true), ("m", false), ("m", false), ("g", true), ("m", false), ("m", false)]
    );
    assert_has(&received[3].raw, &["How dark?"]);
    assert_has(&received[5].raw, &["\"describe_image\",\"description\"", "says: Very."]);
    assert_eq!(received[5].raw.matches("says: A black square.").count(), 2);
}

#[test]
fn the_api_takes_images_and_refuses_bad_ones_before_storing_anything() {
    let site = Site::new();
    let hub = Hub::start(&site);
    let data = BASE64_STANDARD.encode(png(5, 5));
    site.model.will([say("one"), say("two")]);
    let id = hub.create(json!({"launch": "local", "worker": "test", "images": [{"data": data}]}));
    let route = format!("sessions/{id}/messages");
    for (images, expected) in [
        (
            json!([{"name": "a.png", "data": "AAAA"}]),
            "400 Cannot use the image a.png: it is not a PNG",
        ),
        (json!([{"data": "%%"}]), "400 Cannot use the image 1: its data is not base64."),
        (json!(vec![json!({"data": data}); 9]), "413 A message takes up to 8 images."),
    ] {
        assert_has(
            &hub.refused(Method::POST, &route, json!({"text": "x", "images": images})),
            &[expected],
        );
    }
    hub.post(
        &route,
        json!({"text": "x", "images": [{"data": format!("data:image/jpeg;base64,{data}")}]}),
    );
    assert_eq!(of_type(&hub.finished(&id, 2), "input").len(), 2);
    assert_eq!(
        site.model.received()[1].raw.matches(&format!("data:image/png;base64,{data}")).count(),
        2
    );
}
