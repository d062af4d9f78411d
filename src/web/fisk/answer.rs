//! An answer's fields, which both protocols spell alike.

use crate::record::{Answer, Approval, QuestionKind};
use crate::web::http::failure::Failure;
use crate::web::http::scan::{Scanner, Value};

#[derive(Default)]
pub struct AnswerFields {
    approval: Option<Approval>,
    approved: Option<bool>,
    confirmed: Option<bool>,
    index: Option<usize>,
    value: Option<String>,
}

impl AnswerFields {
    pub fn read(scanner: &mut Scanner, object: Value) -> Result<Self, Failure> {
        let [approval, approved, confirmed, index, value] =
            scanner.fields(object, ["approval", "approved", "confirmed", "index", "value"])?;
        Ok(Self {
            approval: scanner.optional(approval, "the answer's `approval`")?,
            approved: scanner.optional(approved, "the answer's `approved`")?,
            confirmed: scanner.optional(confirmed, "the answer's `confirmed`")?,
            index: scanner.optional(index, "the answer's `index`")?,
            value: scanner.optional_text(value, "the answer's `value`")?,
        })
    }

    /// A missing field is never guessed at: a guess could pick an option for the person.
    pub fn answer(self, kind: QuestionKind) -> Result<Answer, Failure> {
        let approval = match (self.approved, self.approval) {
            (Some(false), _) => Some(Approval::No),
            (Some(true), None) => Some(Approval::Once),
            (_, approval) => approval,
        };
        let (answer, field) = match kind {
            QuestionKind::Approve => (approval.map(Answer::Approve), "approval"),
            QuestionKind::Confirm => (self.confirmed.map(Answer::Confirm), "confirmed"),
            QuestionKind::Select => (self.index.map(Answer::Select), "index"),
            QuestionKind::Input => (self.value.map(Answer::Input), "value"),
        };
        answer.ok_or_else(|| {
            Failure::bad_request(format!("an answer of kind {} needs `{field}`", kind.name()))
        })
    }

    /// What Fisk takes a missing field in `fiskAnswer` for, where that is the harmless answer.
    pub fn or_declining(self) -> Self {
        Self {
            confirmed: self.confirmed.or(Some(false)),
            value: self.value.or(Some(String::new())),
            ..self
        }
    }
}
