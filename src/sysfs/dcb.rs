//! Flow control and the DSCP table, which sysfs lacks. `linux/dcbnl.h` defines the messages, and asking needs no privilege.

use std::collections::BTreeMap;

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with};

const RTM_GETDCB: u16 = 78;
const NLM_F_REQUEST: u16 = 1;
/// The top two bits of an attribute's type are flags.
const NLA_TYPE_MASK: u16 = 0x3fff;
const DCB_CMD_IEEE_GET: u8 = 21;
const DCB_ATTR_IFNAME: u16 = 1;
const DCB_ATTR_IEEE: u16 = 13;
const DCB_ATTR_IEEE_PFC: u16 = 2;
const DCB_ATTR_IEEE_APP_TABLE: u16 = 3;
const DCB_ATTR_IEEE_APP: u16 = 1;
const IEEE_8021QAZ_APP_SEL_DSCP: u8 = 5;
/// `struct nlmsghdr`, and `struct dcbmsg` after it.
const HEADERS: usize = 16 + 4;

#[derive(Debug, PartialEq)]
pub(super) struct Dcb {
    /// A bit for each priority.
    pub pfc_priorities: Option<u8>,
    pub priority_by_dscp: BTreeMap<u16, u8>,
}

/// `None` for an interface whose driver has no DCB.
pub(super) fn ask(interface: &str) -> Option<Dcb> {
    // The default protocol is NETLINK_ROUTE, and the default peer is the kernel.
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None).ok()?;
    send(&socket, &request(interface)?, SendFlags::empty()).ok()?;
    // The kernel answers before `send` returns, in at most 8 KiB.
    let mut reply = [0; 8192];
    let (length, _) = recv(&socket, &mut reply, RecvFlags::DONTWAIT).ok()?;
    parse(&reply[..length])
}

fn request(interface: &str) -> Option<Vec<u8>> {
    let attribute = u16::try_from(4 + interface.len() + 1).ok()?;
    let length = HEADERS + usize::from(attribute).next_multiple_of(4);
    let parts: [&[u8]; 8] = [
        &(length as u32).to_ne_bytes(),
        &RTM_GETDCB.to_ne_bytes(),
        &NLM_F_REQUEST.to_ne_bytes(),
        &[0; 8],
        &[0, DCB_CMD_IEEE_GET, 0, 0],
        &attribute.to_ne_bytes(),
        &DCB_ATTR_IFNAME.to_ne_bytes(),
        interface.as_bytes(),
    ];
    let mut message = parts.concat();
    message.resize(length, 0);
    Some(message)
}

fn parse(reply: &[u8]) -> Option<Dcb> {
    let length = u32::from_ne_bytes(*reply.first_chunk()?) as usize;
    let body = reply.get(HEADERS..length).filter(|_| short(reply, 4) == Some(RTM_GETDCB))?;
    let ieee = attributes(body, DCB_ATTR_IEEE).next()?;
    let table =
        attributes(ieee, DCB_ATTR_IEEE_APP_TABLE).flat_map(|table| attributes(table, DCB_ATTR_IEEE_APP));
    // `struct dcb_app` is a selector, a priority and a protocol, which for this selector is the DSCP.
    let by_dscp = table.filter(|app| app.first() == Some(&IEEE_8021QAZ_APP_SEL_DSCP));
    Some(Dcb {
        // `pfc_en` is the second byte of `struct ieee_pfc`.
        pfc_priorities: attributes(ieee, DCB_ATTR_IEEE_PFC).find_map(|pfc| pfc.get(1).copied()),
        priority_by_dscp: by_dscp.filter_map(|app| Some((short(app, 2)?, app[1]))).collect(),
    })
}

/// The payloads of those of one type.
fn attributes(mut bytes: &[u8], wanted: u16) -> impl Iterator<Item = &[u8]> {
    let all = std::iter::from_fn(move || {
        let (length, kind) = (usize::from(short(bytes, 0)?), short(bytes, 2)?);
        let payload = bytes.get(4..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((kind & NLA_TYPE_MASK == wanted).then_some(payload))
    });
    all.flatten()
}

fn short(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_ne_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
        let mut bytes = [&(4 + payload.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
        bytes.resize(bytes.len().next_multiple_of(4), 0);
        bytes
    }

    fn message(kind: u16, flags: u16, body: &[u8]) -> Vec<u8> {
        let length = (20 + body.len() as u32).to_ne_bytes();
        [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &[0, 21, 0, 0], body].concat()
    }

    /// In the kernel's order: the name, then ETS, PFC, the table and the peer's PFC, then the DCBX mode.
    fn reply(apps: &[(u8, u8, u16)]) -> Vec<u8> {
        let pfc = |enabled| [&[8, enabled][..], &[0; 134]].concat();
        let app = |&(selector, priority, protocol): &(u8, u8, u16)| {
            attribute(1, &[[selector, priority], protocol.to_ne_bytes()].concat())
        };
        let table: Vec<u8> = apps.iter().flat_map(app).collect();
        let ieee = [
            attribute(1, &[0; 59]),
            attribute(2, &pfc(0x08)),
            attribute(3, &table),
            attribute(5, &pfc(0xff)),
        ];
        message(
            78,
            0,
            &[attribute(1, b"rail0\0"), attribute(0x8000 | 13, &ieee.concat()), attribute(14, &[13])]
                .concat(),
        )
    }

    #[test]
    fn the_request_names_the_interface() {
        assert_eq!(request("eth0"), Some(message(78, 1, &attribute(1, b"eth0\0"))));
    }

    #[test]
    fn its_own_flow_control_and_the_dscp_entries_are_read() {
        let dcb = parse(&reply(&[(1, 3, 0x8915), (5, 3, 26), (5, 6, 48)])).unwrap();
        assert_eq!(dcb, Dcb { pfc_priorities: Some(0x08), priority_by_dscp: [(26, 3), (48, 6)].into() });
    }

    #[test]
    fn a_refusal_or_half_a_reply_is_unknown() {
        let whole = reply(&[]);
        assert_eq!(parse(&message(2, 0, &whole[20..])), None);
        assert!((0..whole.len()).all(|length| parse(&whole[..length]).is_none()));
    }

    proptest! {
        #![proptest_config(crate::base::seeded())]

        #[test]
        fn a_damaged_reply_gives_no_more_entries_than_it_had(at in 0..400usize, byte: u8) {
            let mut bytes = reply(&[(5, 3, 26)]);
            bytes[at] = byte;
            prop_assert!(parse(&bytes).is_none_or(|dcb| dcb.priority_by_dscp.len() <= 1));
        }
    }
}
