//! What an agent reports of a connection that it has made.

use fabscope_kernels::Connection;

use super::EndFacts;

impl EndFacts {
    pub(crate) fn of(connection: &Connection) -> Self {
        let release = rustix::system::uname().release().to_owned();
        Self {
            cpu: connection.info().cpu,
            relaxed_ordering: relaxed_ordering(
                connection.info().relaxed_ordering,
                &release.to_string_lossy(),
            ),
            inline_bytes: connection.inline_bytes(),
            chosen_mtu: connection.negotiated_mtu(),
            steps: None,
        }
    }
}

/// libibverbs drops the request without a word unless the kernel knows it. Linux does from 5.6, and some vendors' older
/// kernels do too, which nothing shows.
fn relaxed_ordering(was_granted: bool, kernel: &str) -> Option<bool> {
    let version: Vec<u32> = kernel.split(['.', '-']).map_while(|number| number.parse().ok()).collect();
    (!was_granted || version >= vec![5, 6]).then_some(was_granted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn relaxed_ordering_is_unknown_on_a_kernel_that_may_ignore_it() {
        let kernels =
            ["3.10.0-1160.el7.x86_64", "5.4.0-216-generic", "5.6.0", "5.14.0-570.el9.x86_64", "6.1-rc1"];
        assert_eq!(
            kernels.map(|kernel| relaxed_ordering(true, kernel)),
            [None, None, Some(true), Some(true), Some(true)]
        );
        assert_eq!(relaxed_ordering(false, kernels[0]), Some(false));
    }
}
