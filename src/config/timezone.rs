//! `timezone`: the zone in which the lab names times.

use jiff::tz::{self, TimeZone};

use super::syntax::fault::Fault;
use super::syntax::field::Field;

pub(super) fn read(field: &Field) -> Result<TimeZone, Fault> {
    let named = field.parsed(|name| {
        TimeZone::get(name.trim()).map_err(|_| {
            format!("must be a zone in this system's tzdata, such as Europe/London, not `{name}`")
        })
    })?;
    let zone = named.or_else(|| TimeZone::try_system().ok()).unwrap_or(TimeZone::UTC);
    // The lookup has cached the name of every zone there is.
    tz::db().reset();
    Ok(zone)
}

#[cfg(test)]
mod tests {
    use crate::config::{Config, Overrides};

    #[test]
    fn a_zone_is_found_in_any_letter_case_and_an_unknown_one_is_refused() {
        let config = Config::from_yaml("timezone: europe/london");
        assert_eq!(config.timezone.iana_name(), Some("Europe/London"));
        let refused = Config::parse("timezone: London", None, &Overrides::default(), &|_| None);
        assert!(refused.unwrap_err().to_string().contains("such as Europe/London, not `London`"));
    }
}
