//! The console's files, built into the executable. They hold no data, so they need no sign-in.

use axum::{
    http::{StatusCode, Uri, header},
    response::{IntoResponse, Response},
};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "conversation/approval-card.js",
    "conversation/attachments.js",
    "conversation/budget-card.js",
    "conversation/changes.js",
    "conversation/compaction.js",
    "conversation/composer.js",
    "conversation/connect-card.js",
    "conversation/dialogs.js",
    "conversation/diff.js",
    "conversation/header.js",
    "conversation/jobs.js",
    "conversation/model-dialog.js",
    "conversation/model-news.js",
    "conversation/outage.js",
    "conversation/page.js",
    "conversation/pictures.js",
    "conversation/pins.js",
    "conversation/plan.js",
    "conversation/prose.js",
    "conversation/question.js",
    "conversation/remembered.js",
    "conversation/requests.js",
    "conversation/rewind-dialog.js",
    "conversation/rewinds.js",
    "conversation/safety.js",
    "conversation/scroller.js",
    "conversation/text.js",
    "conversation/tool-card.js",
    "conversation/transcript.js",
    "icon.svg",
    "index.html",
    "lib/amounts.js",
    "lib/api.js",
    "lib/config-choice.js",
    "lib/dom.js",
    "lib/forms.js",
    "lib/http.js",
    "lib/limit-fields.js",
    "lib/sessions.js",
    "lib/stream.js",
    "lib/target-fields.js",
    "main.js",
    "pages/folder-chooser.js",
    "pages/library-editor.js",
    "pages/library.js",
    "pages/model-field.js",
    "pages/new-session.js",
    "pages/provider.js",
    "pages/sign-in.js",
    "sidebar.js",
    "styles/cards.css",
    "styles/context.css",
    "styles/controls.css",
    "styles/conversation.css",
    "styles/layout.css",
    "styles/pages.css",
    "styles/rewind.css",
    "styles/tokens.css",
];

pub(super) async fn file(uri: Uri) -> Response {
    match uri.path().trim_start_matches('/') {
        "" => page(),
        name => named(name),
    }
}

pub(super) fn page() -> Response {
    named("index.html")
}

fn named(name: &str) -> Response {
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    match FILES.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => ([(header::CONTENT_TYPE, kind)], *content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}
