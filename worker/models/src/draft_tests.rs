//! Seeded property tests for assembling a reply.

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde_json::json;
use simplex_schemas::provider::Format;

use super::*;

async fn read_reply(
    format: Format,
    bytes: Response<'_>,
    on_delta: &mut dyn FnMut(Stream, &str),
) -> Result<Reply, ModelError> {
    let timeouts = Timeouts { first_token_ms: u64::MAX, idle_ms: u64::MAX };
    Draft::new(&Cell::default(), on_delta).read(Dialect::of(format), bytes, timeouts).await
}

fn split(mut rest: &[u8], mut size: impl FnMut() -> usize) -> Response<'static> {
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(size().min(rest.len()));
        pieces.push(Ok(Bytes::copy_from_slice(piece)));
        rest = after;
    }
    stream::iter(pieces).boxed_local()
}

async fn read(bytes: &[u8], rng: &mut fastrand::Rng) -> (Result<Reply, ModelError>, String) {
    let mut shown = String::new();
    let reply =
        read_reply(Format::Chat, split(bytes, || rng.usize(1..40)), &mut |_, text| shown += text)
            .await;
    (reply, shown)
}

fn event(delta: Value, finish: Option<&str>) -> String {
    format!(
        ": ping\r\ndata: {}\r\n\r\n",
        json!({"choices": [{"delta": delta, "finish_reason": finish}]})
    )
}

/// Three calls, each in two pieces, as a server with these habits sends them.
fn calls(
    index: fn(usize) -> Option<usize>,
    first_id: bool,
    repeats: bool,
    interleaved: bool,
) -> String {
    let mut pieces: Vec<_> = (0..3).flat_map(|call| [(call, 0), (call, 1)]).collect();
    pieces.sort_by_key(|&(_, half)| if interleaved { half } else { 0 });
    let piece = |(call, half): (usize, usize)| {
        let is_named = half == 0 || repeats;
        let arguments = [r#"{"é":"#.to_owned(), format!("{call}}}")][half].clone();
        let function = json!({"name": is_named.then_some("tool"), "arguments": arguments});
        let id = (is_named && first_id).then(|| format!("id{call}"));
        event(json!({"tool_calls": [{"index": index(call), "id": id, "function": function}]}), None)
    };
    pieces.into_iter().map(piece).collect()
}

#[tokio::test]
async fn parallel_calls_stay_apart_whatever_the_indexes_ids_and_splits() {
    let mut rng = fastrand::Rng::with_seed(8);
    let indexes: [fn(usize) -> Option<usize>; 3] = [Some, |_| Some(0), |_| None];
    for _ in 0..300 {
        let (habit, has_ids, repeats) = (rng.usize(..3), rng.bool(), rng.bool());
        let interleaved = rng.bool() && (habit == 0 || (has_ids && repeats));
        let body = event(json!({"reasoning_content": "hm…"}), None)
            + &event(json!({"content": "日本"}), None)
            + &calls(indexes[habit], has_ids, repeats, interleaved)
            + &event(json!({}), Some("stop"));
        let (reply, shown) = read(body.as_bytes(), &mut rng).await;
        let Reply { text, reasoning, calls, stop, .. } = reply.unwrap();
        assert_eq!(
            (&*text, &*reasoning, &*shown, stop),
            ("日本", "hm…", "hm…日本", Stop::ToolCalls)
        );
        let made: Vec<_> =
            calls.iter().map(|call| format!("{} {}", call.name, call.arguments)).collect();
        assert_eq!(made, [0, 1, 2].map(|call| format!(r#"tool {{"é":{call}}}"#)), "{body}");
        let ids: std::collections::BTreeSet<_> = calls.iter().map(|call| &call.id.0).collect();
        assert!(
            ids.len() == 3
                && ids.iter().all(|id| id.starts_with(if has_ids { "id" } else { "call_" }))
        );
    }
}

#[tokio::test]
async fn a_stream_cut_anywhere_before_its_finish_is_an_error_worth_retrying() {
    let mut rng = fastrand::Rng::with_seed(9);
    let body = calls(Some, true, false, false) + &event(json!({}), Some("tool_calls"));
    for end in 0..body.trim_end().len() {
        let error = read(&body.as_bytes()[..end], &mut rng).await.0.unwrap_err();
        assert!(error.can_retry, "{error:?}");
    }
}

#[tokio::test]
async fn an_endless_event_or_reply_is_refused() {
    let text = event(json!({"content": "x".repeat(1 << 16)}), None);
    for piece in ["x".repeat(1 << 16), text] {
        let endless = stream::repeat(Ok(Bytes::from(piece))).boxed_local();
        assert_eq!(read_reply(Format::Chat, endless, &mut |_, _| {}).await, Err(too_long().into()));
    }
}

const FORMATS: [(&str, Format); 4] = [
    ("chat", Format::Chat),
    ("responses", Format::Responses),
    ("anthropic", Format::Anthropic),
    ("gemini", Format::Gemini),
];

/// Any JSON, from the words that the formats use.
fn junk(rng: &mut fastrand::Rng, depth: usize) -> Value {
    let words = "type index id item item_id delta text thinking signature partial_json content_block \
        content_block_start content_block_delta message_delta stop_reason tool_use input usage choices \
        tool_calls function name arguments finish_reason reasoning_details candidates content parts \
        functionCall args finishReason STOP response.output_item.added response.output_item.done \
        response.function_call_arguments.delta response.completed function_call call_id message reasoning";
    let words: Vec<_> = words.split_whitespace().collect();
    match rng.usize(if depth == 0 { 0..3 } else { 1..7 }) {
        0 => rng.choice([Value::Null, json!(0), json!(-1), json!(u64::MAX), json!(true)]).unwrap(),
        1 | 2 => json!(rng.choice(&words)),
        3 => json!([junk(rng, depth - 1)]),
        _ => (0..12).map(|_| (*rng.choice(&words).unwrap(), junk(rng, depth - 1))).collect(),
    }
}

#[tokio::test]
async fn no_event_of_any_shape_makes_a_reader_panic() {
    let mut rng = fastrand::Rng::with_seed(10);
    for _ in 0..150 {
        let body: String = (0..8).map(|_| format!("data: {}\n\n", junk(&mut rng, 3))).collect();
        for (_, format) in FORMATS {
            let mut shown = String::new();
            let mut show =
                |stream, text: &str| shown += if stream == Stream::Text { text } else { "" };
            let reply = read_reply(format, split(body.as_bytes(), || 500), &mut show).await;
            assert!(reply.map_or(true, |reply| reply.text == shown));
        }
    }
}

/// The product's tests compare each whole reply with what is expected.
#[tokio::test]
#[ignore = "needs SIMPLEX_SHARED"]
async fn each_recorded_stream_reads_the_same_however_it_is_split_and_fails_if_cut() {
    let (mut rng, mut count) = (fastrand::Rng::with_seed(13), 0);
    let recordings =
        std::path::Path::new(&std::env::var("SIMPLEX_SHARED").unwrap()).join("recordings");
    for (folder, format) in FORMATS {
        for case in
            std::fs::read_dir(recordings.join(folder)).unwrap().map(|entry| entry.unwrap().path())
        {
            let Ok(body) = std::fs::read(case.join("response.sse")) else { continue };
            let expected: Value =
                serde_json::from_slice(&std::fs::read(case.join("expected.json")).unwrap())
                    .unwrap();
            let read = async |bytes| {
                let mut shown = [String::new(), String::new()];
                let mut show =
                    |stream, text: &str| shown[usize::from(stream == Stream::Reasoning)] += text;
                let mut reply = read_reply(format, bytes, &mut show).await;
                let calls = reply.iter_mut().flat_map(|reply| &mut reply.calls);
                calls
                    .filter(|call| call.id.0.starts_with(MADE_UP_ID))
                    .for_each(|call| call.id.0.clear());
                (reply, shown)
            };
            let whole = read(split(&body, || usize::MAX)).await;
            assert_eq!(
                whole.1,
                [text_of(&expected["text"]), text_of(&expected["reasoning"])],
                "{case:?}"
            );
            for most in [1, 2, 3, 7, 50, 300, 5000] {
                assert_eq!(read(split(&body, || rng.usize(1..=most))).await, whole, "{case:?}");
            }
            for _ in 0..if whole.0.is_ok() { 40 } else { 0 } {
                // Only the counts come after the finish.
                match read(split(&body[..rng.usize(..body.len())], || 999)).await.0 {
                    Ok(cut) => assert_eq!(
                        Ok(Reply { usage: None, ..cut }),
                        whole.0.clone().map(|reply| Reply { usage: None, ..reply })
                    ),
                    Err(error) => assert!(error.can_retry, "{case:?}: {error:?}"),
                }
            }
            count += 1;
        }
    }
    assert_eq!(count, 51);
}
