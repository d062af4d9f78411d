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
        assert_eq!(server.seen().len(), 1);
    }
}

#[tokio::test]
async fn a_configured_window_asks_nothing_and_the_list_names_models() {
    let list = json!({"data": [{"id": "a"}, {"id": "b"}]}).to_string();
    let server = TestServer::start(move |_, _| Answer::new(200, "", &list)).await;
    let model = model_at(Provider::Anthropic, &server.url, "context_tokens: 1000");
    assert_eq!((model.context_tokens().await, server.seen().len()), (Some(1000), 0));
    assert_eq!(crate::model::catalog::names(&model.endpoint).await.unwrap(), ["a", "b"]);
    assert!(server.seen()[0].head.starts_with("GET /v1/models?limit=1000 "));
}
