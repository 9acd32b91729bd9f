//! Events about pods.

use super::{MANAGER, PodId, Result, Server, call};
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::Api;
use kube::api::PostParams;

/// The API's limits.
const MAX_NOTE_BYTES: usize = 1024;
const MAX_INSTANCE_BYTES: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub pod: PodId,
    pub warning: bool,
    pub reason: &'static str,
    /// The container or the annotation that it is about.
    pub subject: String,
    pub note: String,
}

impl Server {
    /// kube-rs' own recorder would fold this into an earlier event of the same reason, and keep
    /// that one's note.
    pub async fn announce(&self, notice: &Notice, node: &str) -> Result<()> {
        let Notice { pod, subject, note, .. } = notice;
        let cut = |text: &str, most| Some(text[..text.floor_char_boundary(most)].to_owned());
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{MANAGER}-")),
                ..Default::default()
            },
            event_time: Some(MicroTime(Timestamp::now())),
            type_: Some(if notice.warning { "Warning" } else { "Normal" }.into()),
            reason: Some(notice.reason.into()),
            action: Some("Steering".into()),
            note: cut(&format!("{subject}: {note}").replace(char::is_control, " "), MAX_NOTE_BYTES),
            regarding: Some(ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Pod".into()),
                namespace: Some(pod.namespace.clone()),
                name: Some(pod.name.clone()),
                uid: Some(pod.uid.clone()),
                ..Default::default()
            }),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: cut(node, MAX_INSTANCE_BYTES),
            ..Default::default()
        };
        let events = Api::namespaced(self.0.clone(), &pod.namespace);
        call(events.create(&PostParams::default(), &event)).await.map(drop)
    }
}
