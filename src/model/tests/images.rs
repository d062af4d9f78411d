use super::*;
use crate::limits::model::{IMAGE_BYTES_MAX, IMAGES_MAX};

fn file(name: &str, bytes: u64) -> FileRef {
    let media_type = if name.ends_with(".png") { "image/png" } else { "text/csv" }.into();
    FileRef { name: name.into(), title: name.into(), media_type, bytes }
}

/// How many `x` each image in a request holds.
fn images_in(seen: &Seen) -> Vec<usize> {
    use base64::Engine;
    let body = seen.json().to_string().replace(";base64,", "\"data\":\"");
    let decode = |rest: &str| {
        base64::engine::general_purpose::STANDARD.decode(rest.split('"').next().unwrap()).unwrap()
    };
    let images = body.split("\"data\":\"").skip(1).map(decode);
    images
        .inspect(|image| assert!(image.iter().all(|byte| *byte == b'x')))
        .map(|it| it.len())
        .collect()
}

#[tokio::test]
async fn images_go_as_images_and_every_file_as_a_path() {
    let files = vec![
        file("a.png", 40_001),
        file("b.csv", 5),
        file("huge.png", IMAGE_BYTES_MAX + 1),
        file("gone.png", 7),
    ];
    let history = [
        user("first"),
        user_with("", files),
        Message::Reply(vec![call("a", "f", "{}"), call("b", "f", "{}")]),
        result("a", "shot", false, vec![file("c.png", 2)]),
        result("b", "none", false, Vec::new()),
    ];
    for provider in BOTH {
        let seen = sent(provider, "", request(&history)).await;
        assert_eq!(images_in(&seen), [40_001, 2]);
        for name in ["a.png", "b.csv", "huge.png", "gone.png", "c.png"] {
            assert!(seen.body.contains(&format!("attachments/{name}")), "{name}");
        }
        let messages = &seen.json()["messages"];
        match provider {
            Provider::Anthropic => {
                assert_eq!(messages[2]["content"][0]["content"][1]["type"], "image")
            }
            Provider::OpenAi => {
                assert_eq!(messages[4]["tool_call_id"], "b");
                assert_eq!(
                    messages[5]["content"][1]["image_url"]["url"],
                    "data:image/png;base64,eHg="
                );
            }
        }
    }
}

#[tokio::test]
async fn only_the_newest_images_are_sent() {
    let history: Vec<_> =
        (1..=25).map(|n| user_with("", vec![file(&format!("{n}.png"), n)])).collect();
    let seen = sent(Provider::Anthropic, "", request(&history)).await;
    assert_eq!(images_in(&seen), (26 - IMAGES_MAX..=25).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_model_that_takes_no_images_gets_paths_and_is_not_asked_again() {
    for (status, message) in [
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (404, "No endpoints found that support image input"),
        (400, "messages[1].content must be a string"),
        (413, "<html>Request Entity Too Large</html>"),
        (500, "oops"),
    ] {
        for provider in BOTH {
            let answer = move |seen: &Seen, _| match images_in(seen).is_empty() {
                true => ok(),
                false => refusal(status, message),
            };
            let server = TestServer::start(answer).await;
            let model = model_at(provider, &server.url, "");
            let history = [user_with("look", vec![file("a.png", 1), file("b.png", 2)])];
            assert_eq!(
                transcribe(&model, request(&history)).await,
                ["text ok", "Done"],
                "{message}"
            );
            let before = server.seen().len();
            transcribe(&model, request(&history)).await;
            assert_eq!(server.seen().len(), before + 1, "{message}");
            assert!(server.seen()[before].body.contains("attachments/a.png"));
        }
    }
}

#[tokio::test]
async fn one_bad_image_does_not_hide_the_next() {
    let server = TestServer::start(|seen, _| match images_in(seen).contains(&1) {
        true => refusal(400, "Could not process image"),
        false => ok(),
    })
    .await;
    let history =
        [user_with("", vec![file("bad.png", 1)]), user_with("", vec![file("good.png", 2)])];
    transcribe(&model_at(Provider::Anthropic, &server.url, ""), request(&history)).await;
    assert_eq!(server.seen().iter().map(images_in).collect::<Vec<_>>(), [vec![1, 2], vec![2]]);
}
