//! One call: attempts, until one begins a reply or none is left.

use std::time::Duration;

use tokio::sync::mpsc::Sender;

use super::dialect::Shape;
use super::failure::Failure;
use super::images::Images;
use super::known::Observer;
use super::request::{Body, Plan};
use super::{Model, Reply, Request};
use crate::limits::model::{RETRIES_MAX, RETRY_WAIT_FIRST, RETRY_WAIT_MAX};
use crate::record::FailureCode;

pub async fn run(
    model: &Model,
    request: Request,
    retried: Option<Sender<u32>>,
) -> Result<Reply, Failure> {
    let (dialect, window) = {
        let known = model.known.lock();
        (known.dialect.clone(), model.context_tokens.or(known.window))
    };
    let shape = Shape::new(dialect.clone(), request.max_output_tokens, window);
    let mut plan = Plan::new(model.name.clone(), &request, shape);
    let transcript = request.transcript.as_ref();
    let mut body = Body::measure(&plan, transcript).await?;
    plan.images = body.images_found.clone();
    model.refused_images.remove_from(&mut plan.images);
    if !plan.images.is_empty() {
        body = Body::measure(&plan, transcript).await?;
    }

    let (mut retries, mut refused) = (0, Vec::<Images>::new());
    loop {
        let failure = match attempt(model, &body, &plan, &request).await {
            Ok(reply) => {
                // If another call has learned something meanwhile, that stands.
                let mut known = model.known.lock();
                if known.dialect == dialect {
                    known.dialect = plan.shape.dialect;
                }
                refused.iter().for_each(|images| model.refused_images.add(images));
                return Ok(reply);
            }
            Err(failure) => failure,
        };
        let wait = retry_wait(&failure, retries);
        let part = if let Some(part) = plan.shape.give_way(&failure) {
            part
        } else if !plan.images.is_empty() && images_may_be_at_fault(&failure, wait.is_some()) {
            refused.push(plan.images.give_way());
            "images"
        } else if let Some(wait) = wait {
            let error = model.endpoint.report(failure);
            tracing::warn!(%error, wait_ms = wait.as_millis() as u64, "Retrying a model call");
            retries += 1;
            if let Some(retried) = &retried {
                let _ = retried.send(retries).await;
            }
            tokio::time::sleep(wait).await;
            continue;
        } else {
            return Err(failure);
        };
        let error = model.endpoint.report(failure);
        tracing::warn!(%error, part, "Repeating a model call with a change to what was refused");
        body = Body::measure(&plan, transcript).await?;
    }
}

async fn attempt(
    model: &Model,
    body: &Body,
    plan: &Plan,
    request: &Request,
) -> Result<Reply, Failure> {
    let (api, patience) = (plan.shape.dialect.api, model.patience());
    let pipe = body.pipe(plan, request.transcript.as_ref());
    let response = model.endpoint.post_call(api, pipe, patience).await?;
    let observer = Observer::new(model.known.clone(), request, body.bytes);
    Reply::begin(model.endpoint.clone(), api, response, patience, observer).await
}

/// Servers refuse images in many words and with many statuses, 500 among them.
fn images_may_be_at_fault(failure: &Failure, will_retry: bool) -> bool {
    let named = failure.mentions(&["image", "vision", "multimodal", "multi-modal"]);
    match (failure.status, failure.code) {
        _ if failure.exceeded_token_rate().is_some() => false,
        (Some(413), _) => true,
        (_, Some(FailureCode::ContextExceeded | FailureCode::ProviderBusy)) => false,
        (Some(400 | 415 | 422), None) => true,
        (Some(500), None) => named || !will_retry,
        _ => named,
    }
}

fn retry_wait(failure: &Failure, retries: u32) -> Option<Duration> {
    if !failure.transient || retries >= RETRIES_MAX {
        return None;
    }
    let jitter = 1.0 - (crate::record::now() % 64) as f32 / 256.0;
    let wait = failure.retry_after.unwrap_or(RETRY_WAIT_FIRST.mul_f32(jitter) * (1 << retries));
    (wait <= RETRY_WAIT_MAX).then_some(wait)
}
