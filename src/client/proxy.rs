//! Which proxy the environment names for a server.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;
use url::Host;

/// As for curl, the lower-case name comes first and an empty value is none.
fn variable(name: &str) -> String {
    let values = [name.to_owned(), name.to_uppercase()].map(std::env::var);
    values.into_iter().flatten().find(|value| !value.trim().is_empty()).unwrap_or_default()
}

/// No proxy can reach this host's own loopback.
fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        _ => url.host_str() == Some("localhost"),
    }
}

/// The proxy's URL with any login, and its address for messages.
pub fn for_url(url: &Url) -> Option<(Url, String)> {
    let names = [&format!("{}_proxy", url.scheme()), "all_proxy"];
    let setting = names.map(variable).into_iter().find(|setting| !setting.is_empty())?;
    let exceptions = variable("no_proxy").to_lowercase();
    let with_port = format!("{}:{}", url.host_str()?, url.port_or_known_default()?);
    if is_local(url) || exceptions.split(',').any(|entry| ["*", &with_port].contains(&entry.trim()))
    {
        return None;
    }
    let matcher = Matcher::builder().all(&*setting).no(exceptions).build();
    let shown = matcher.intercept(&url.as_str().parse().ok()?)?.uri().authority()?.to_string();
    let scheme = if setting.contains("://") { "" } else { "http://" };
    Some((format!("{scheme}{setting}").parse().ok()?, shown))
}
