//! What can be told of a crontab's command without running it.

const SLUG_BYTES: usize = 40;
const KEYWORDS: [&str; 10] =
    ["if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!"];

/// The first `%` with no backslash ends the command. Each later one ends a line of its input.
pub fn split_input(text: &str) -> (String, Option<String>) {
    let (mut parts, mut is_escaped) = (vec![String::new()], false);
    for c in text.chars() {
        let part = parts.last_mut().expect("there is a first part");
        match c {
            '%' if is_escaped => part.replace_range(part.len() - 1.., "%"),
            '%' => parts.push(String::new()),
            _ => part.push(c),
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    let (command, mut input) = (parts.remove(0), parts.join("\n"));
    if !input.is_empty() && !input.ends_with('\n') {
        input.push('\n');
    }
    (command.trim_end().into(), Some(input).filter(|_| !parts.is_empty()))
}

/// The programs and scripts that a command runs. Other arguments could be secrets, and anyone with
/// a key may see a name.
pub fn slug(command: &str) -> String {
    let is_plain =
        |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || "._-/~".contains(c));
    let is_script = |word: &&str| {
        let ending = word.rsplit_once('.').map_or("", |(_, ending)| ending);
        ["sh", "py", "rb", "pl", "php", "js", "jar"].contains(&ending)
    };
    let mut names = Vec::new();
    for part in command.split(['&', '|', ';', '(', '{']) {
        let mut words = part
            .split_whitespace()
            .skip_while(|word| word.contains('=') || KEYWORDS.contains(word));
        let program = words.next().filter(|word| !["cd", "test", ".", "for"].contains(word));
        let named =
            program.into_iter().chain(words.filter(is_script)).filter(|word| is_plain(word));
        let files = named.filter_map(|word| word.rsplit('/').next());
        names.extend(files.filter(|file| file.starts_with(|c: char| c.is_ascii_alphabetic())));
    }
    let slug = if names.is_empty() { "job".into() } else { names.join("-") };
    slug[..slug.len().min(SLUG_BYTES)].trim_end_matches('-').into()
}

/// The command without what it has in quotes or after a backslash. None if a quote is left open.
pub fn unquoted(command: &str) -> Option<String> {
    let (mut outside, mut quote, mut chars) = (String::new(), None, command.chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None | Some('"'), '\\') => _ = chars.next(),
            (None, '"' | '\'') => quote = Some(c),
            (None, _) => outside.push(c),
            (Some(open), _) => quote = quote.filter(|_| c != open),
        }
    }
    quote.is_none().then_some(outside)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percent_sign_starts_the_input_unless_it_is_escaped() {
        let split = |text| split_input(text);
        assert_eq!(split(r"date +\%F"), ("date +%F".into(), None));
        assert_eq!(split(r"cat %a%b\%"), ("cat".into(), Some("a\nb%\n".into())));
        assert_eq!(split(r"echo \\%x%"), (r"echo \\".into(), Some("x\n".into())));
    }

    #[test]
    fn a_name_shows_the_programs_and_no_other_argument() {
        assert_eq!(
            slug("cd /srv && X=1 /usr/bin/php artisan.php -p hunter2 2>&1 | gzip"),
            "php-artisan.php-gzip"
        );
        assert_eq!(slug("curl https://user:secret@example.com/a.php"), "curl");
        assert_eq!(slug("if [ -x /usr/sbin/anacron ]; then /usr/sbin/anacron -s; fi"), "anacron");
    }
}
