//! Who may run what, and who must agree. It does no I/O and reads no clock.

use crate::access::Role;
use crate::limits::runs::REPEATS_MAX;
use crate::tools::{Gate, Terms};

/// What speaks for or against a call, beside the answers to its own question.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grants {
    /// A person has said Always to this definition of the tool.
    pub always: bool,
    /// This very call was approved when the job or the alarm that makes it was defined.
    pub beforehand: bool,
    /// How often the same call has run for the same prompt.
    pub repeats: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Run,
    /// This many people must approve it first.
    Ask(usize),
    Deny(Denial),
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("the user's account no longer exists")]
    NoAccount,
    #[error("a viewer may only use read-only tools that need no approval")]
    Viewer,
    /// The far box knows only this box's token, which may have more rights.
    #[error("a viewer may not hand work to another agent")]
    ViewerDelegates,
}

/// `role` is the actor's, as it is now.
pub fn decide(role: Option<Role>, terms: Terms, grants: Grants) -> Verdict {
    let is_stuck = can_repeat_harmfully(terms) && grants.repeats >= REPEATS_MAX;
    match (role, terms.gate) {
        (None, _) => Verdict::Deny(Denial::NoAccount),
        (Some(role), _) if !may_use(role, terms) => Verdict::Deny(Denial::Viewer),
        _ if grants.beforehand => Verdict::Run,
        (_, Gate::TwoPeople) => Verdict::Ask(2),
        (_, Gate::OnePerson) if !grants.always => Verdict::Ask(1),
        _ if is_stuck => Verdict::Ask(1),
        _ => Verdict::Run,
    }
}

/// A viewer approves nothing, so a gated tool is of no use to one.
pub fn may_use(role: Role, terms: Terms) -> bool {
    role > Role::Viewer || is_read(terms)
}

/// Whether a call only looks, and nobody needs to be asked.
pub fn is_read(terms: Terms) -> bool {
    terms.read_only && terms.gate == Gate::Open
}

pub fn can_repeat_harmfully(terms: Terms) -> bool {
    !terms.read_only && !terms.idempotent
}

#[cfg(test)]
mod tests {
    use super::*;

    fn every_case() -> impl Iterator<Item = (Option<Role>, Terms, Grants)> {
        let roles = [None, Some(Role::Viewer), Some(Role::Member), Some(Role::Owner)];
        (0..4 * 3 * 4 * 16).map(move |n: usize| {
            let bit = |at: usize| (n / 48) >> at & 1 == 1;
            let gate = [Gate::Open, Gate::OnePerson, Gate::TwoPeople][n / 4 % 3];
            let grants =
                Grants { always: bit(2), beforehand: bit(3), repeats: (n / 12 % 4) as u32 };
            (roles[n % 4], Terms { read_only: bit(0), idempotent: bit(1), gate }, grants)
        })
    }

    #[test]
    fn no_grant_lends_a_role() {
        for (role, terms, grants) in every_case() {
            let only_looks = terms.read_only && terms.gate == Gate::Open;
            let may = role >= Some(Role::Member) || role.is_some() && only_looks;
            assert_eq!(matches!(decide(role, terms, grants), Verdict::Deny(_)), !may);
        }
    }

    #[test]
    fn always_covers_neither_a_second_person_nor_a_third_repeat() {
        let asked =
            every_case().filter(|(role, _, it)| *role >= Some(Role::Member) && !it.beforehand);
        for (role, terms, grants) in asked {
            let verdict = decide(role, terms, grants);
            if terms.gate == Gate::TwoPeople {
                assert_eq!(verdict, Verdict::Ask(2));
            } else if grants.repeats >= 2 && !terms.read_only && !terms.idempotent {
                assert_eq!(verdict, Verdict::Ask(1));
            } else {
                assert_eq!(verdict == Verdict::Run, terms.gate == Gate::Open || grants.always);
            }
        }
    }
}
