//! Seeded property tests for assembling a reply.

use serde_json::json;

use super::*;

async fn read(bytes: &[u8], rng: &mut fastrand::Rng) -> (Result<Reply, ModelError>, String) {
    let (mut rest, mut pieces, mut shown) = (bytes, Vec::new(), String::new());
    while !rest.is_empty() {
        let (piece, after) = rest.split_at(rng.usize(1..40).min(rest.len()));
        pieces.push(Ok(Body::copy_from_slice(piece)));
        rest = after;
    }
    let reply = read_reply(stream::iter(pieces), &mut |_, text| shown += text).await;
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
        assert!(error.can_retry(), "{error:?}");
    }
}

#[tokio::test]
async fn an_endless_event_or_reply_is_refused() {
    let text = event(json!({"content": "x".repeat(1 << 16)}), None);
    for piece in ["x".repeat(1 << 16), text] {
        let endless = stream::repeat(Ok(Body::from(piece)));
        assert_eq!(read_reply(endless, &mut |_, _| {}).await, Err(too_long().into()));
    }
}
