use super::*;

#[tokio::test]
async fn the_window_is_read_under_each_servers_name_once() {
    let other = json!({"id": "m-mini", "context_length": 1});
    for (list, window) in [
        (
            json!({"data": [{"id": "file.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 8192}}]}),
            Some(4096),
        ),
        (
            json!({"data": [other, {"id": "m-20260101", "max_input_tokens": 200_000}]}),
            Some(200_000),
        ),
        (
            json!({"data": [other, {"id": "m", "max_model_len": 32_768, "meta": null}]}),
            Some(32_768),
        ),
        (json!([other, {"id": "m", "context_length": 8192}]), Some(8192)),
        (json!({"data": [other, {"id": "m", "max_input_tokens": 0}]}), None),
        (json!({"data": null}), None),
        (json!("a page"), None),
    ] {
        let server = TestServer::start(move |_, _| Answer::new(200, "", list.to_string())).await;
        let model = model_at(Provider::OpenAi, &server.url, "");
        assert_eq!([model.context_tokens().await, model.context_tokens().await], [window; 2]);
        assert_eq!(server.seen().iter().filter(|it| it.head.contains("/models")).count(), 1);
    }
}

#[tokio::test]
async fn a_configured_window_wins() {
    let list = json!({"data": [{"id": "m", "max_input_tokens": 5}]}).to_string();
    let server = TestServer::start(move |_, _| Answer::new(200, "", &list)).await;
    let model = model_at(Provider::Anthropic, &server.url, "context_tokens: 1000");
    assert_eq!(model.context_tokens().await, Some(1000));
    assert!(server.seen()[0].head.starts_with("GET /v1/models?limit=1000 "));
}

#[tokio::test]
async fn a_model_is_reachable_only_if_its_server_has_it() {
    let listing = |data: Value| Answer::new(200, "", json!({"data": data}).to_string());
    let missing = Answer::new(404, "", "<html><title>Not Found</title></html>");
    for (list, call, fault) in [
        (listing(json!([{"id": "m:latest"}])), ok(), None),
        (listing(json!([{"id": "models/m"}])), ok(), None),
        (listing(json!([{"id": "file.gguf", "owned_by": "llamacpp"}])), ok(), None),
        (listing(json!([{"id": "m:4b"}])), ok(), Some("does not list the model m")),
        (listing(json!(null)), ok(), Some("does not list")),
        (Answer::new(200, "", "<html>"), ok(), Some("no list of models")),
        (Answer::new(200, "", "{}"), ok(), Some("no list of models")),
        (missing.clone(), refusal(400, "`model` is required"), None),
        (missing.clone(), missing, Some("answered 404")),
    ] {
        let answer = move |seen: &Seen, _| if seen.body.is_empty() { &list } else { &call }.clone();
        let server = TestServer::start(answer).await;
        let error = model_at(Provider::OpenAi, &server.url, "").reach().await.err();
        let error = error.map(|error| error.message);
        assert_eq!(error.is_some(), fault.is_some(), "{error:?}");
        assert!(error.unwrap_or_default().contains(fault.unwrap_or_default()), "{fault:?}");
    }
}

#[tokio::test]
async fn a_local_server_has_ten_minutes_unless_the_owner_says() {
    let server = TestServer::start(|_, _| Answer::new(404, "", "")).await;
    for (settings, seconds) in [("", 600), ("budget: {call_timeout: 5s}", 5)] {
        let model = model_at(Provider::OpenAi, &server.url, settings);
        model.context_tokens().await;
        assert_eq!(model.patience().as_secs(), seconds);
    }
    assert_eq!(model_at(Provider::OpenAi, "https://api.openai.com", "").patience().as_secs(), 120);
}
