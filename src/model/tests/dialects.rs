//! What a hosted service is sent from the first request on. Nothing is contacted.

use http_body_util::BodyExt;

use super::requests::with_tool;
use super::*;
use crate::model::dialect::Shape;
use crate::model::request::{Body, Plan};

async fn first_body(address: &str) -> Value {
    let (model, request) = (model_at(Provider::OpenAi, address, ""), with_tool(json!({})));
    let shape = Shape::new(model.known.lock().dialect.clone(), None, None);
    let plan = Plan::new(model.name.clone(), &request, shape);
    let body = Body::measure(&plan, &*request.transcript).await.unwrap();
    let bytes = body.pipe(&plan, &*request.transcript).collect().await.unwrap().to_bytes();
    serde_json::from_slice(&bytes).unwrap()
}

#[tokio::test]
async fn each_service_gets_its_own_form() {
    for (address, pointer, value) in [
        ("https://api.openai.com", "/max_output_tokens", json!(32_000)),
        ("https://eu.api.openai.com/v1", "/store", json!(false)),
        ("https://api.openai.com/v1/chat/completions", "/max_completion_tokens", json!(32_000)),
        ("https://notapi.openai.com", "/max_tokens", json!(8192)),
        ("https://api.mistral.ai/v1", "/messages/5/role", json!("assistant")),
        ("https://api.mistral.ai/v1", "/messages/3/tool_call_id", json!("ca978112c")),
        ("https://api.mistral.ai/v1", "/messages/2/tool_calls/0/id", json!("ca978112c")),
        ("https://api.groq.com/openai/v1", "/messages/2/reasoning", json!("hm")),
        ("https://api.deepseek.com", "/messages/2/reasoning_content", json!("hm")),
        (
            "https://generativelanguage.googleapis.com/v1beta/openai",
            "/messages/2/tool_calls/0/extra_content",
            json!({"g": 1}),
        ),
    ] {
        assert_eq!(first_body(address).await.pointer(pointer), Some(&value), "{address}");
    }
}

#[test]
fn every_address_that_azure_shows_leads_to_its_route() {
    let dated = "?api-version=2025-04-01-preview";
    for (given, route) in [
        ("", "/openai/v1/responses"),
        ("/openai/v1/", "/openai/v1/responses"),
        ("/openai/v1?api-version=preview", "/openai/v1/responses?api-version=preview"),
        ("/DATED", "/openai/responsesDATED"),
        ("/openai/responsesDATED", "/openai/responsesDATED"),
        ("/openai/deployments/dDATED", "/openai/deployments/d/chat/completionsDATED"),
        (
            "/openai/deployments/d/chat/completionsDATED",
            "/openai/deployments/d/chat/completionsDATED",
        ),
    ] {
        let address = format!("https://lab.openai.azure.com{given}").replace("DATED", dated);
        let model = model_at(Provider::OpenAi, &address, "");
        let api = model.known.lock().dialect.api;
        assert_eq!(model.endpoint.routes.call(api), route.replace("DATED", dated));
    }
    let leaky = "llm: {base_url: 'https://h/?api-version=1&key=secret'}";
    assert!(Config::parse(leaky, None, &Overrides::default(), &|_| None).is_err());
}
