//! The value of `--ignore`.

use crate::base::hostlist;
use crate::checks::catalogue;

#[derive(Clone, Debug, PartialEq)]
pub struct Ignored {
    pub(super) id: &'static str,
    /// `None` for all.
    pub(super) hosts: Option<Vec<String>>,
}

impl Ignored {
    /// Ids and `ID:HOSTS` between commas. A list of hosts goes on up to the next id.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        let mut items: Vec<(&'static str, Option<String>)> = Vec::new();
        for part in text.split(',') {
            let (id, hosts) = part.split_once(':').map_or((part, None), |(id, hosts)| (id, Some(hosts)));
            match (catalogue::find(id), hosts, items.last_mut()) {
                (Ok(entry), ..) => items.push((&entry.id, hosts.map(str::to_owned))),
                (Err(_), None, Some((_, Some(list)))) => *list += &format!(",{part}"),
                (Err(error), ..) => return Err(error),
            }
        }
        let expand = |id: &str, list: String| match hostlist::expand(&list) {
            Ok(hosts) if !hosts.is_empty() => Ok(hosts),
            Err(error) if !list.trim().is_empty() => Err(error.to_string()),
            _ => Err(format!("name the hosts after the colon, as in {id}:n[01-04], or leave the colon out")),
        };
        let item = |(id, hosts): (_, Option<String>)| {
            Ok(Self { id, hosts: hosts.map(|list| expand(id, list)).transpose()? })
        };
        items.into_iter().map(item).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_of_hosts_ends_at_the_next_id() {
        let list = Ignored::list("vendor-mix,firmware-skew:n[01,03],login,memlock-low").unwrap();
        let shown: Vec<_> =
            list.iter().map(|it| (it.id, it.hosts.as_ref().map(|hosts| hosts.join(" ")))).collect();
        assert_eq!(
            shown,
            [("vendor-mix", None), ("firmware-skew", Some("n01 n03 login".into())), ("memlock-low", None)]
        );
    }

    #[test]
    fn a_wrong_id_or_an_empty_list_is_refused() {
        for text in ["firmware:n01", "vendor-mix,n01", "firmware-skew:", "firmware-skew:n[1-"] {
            assert!(Ignored::list(text).is_err(), "{text}");
        }
    }
}
