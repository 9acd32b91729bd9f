//! The pods and Deployments that the tests make. All run the agent's own image, for its BusyBox
//! and its built-in service.

use serde_json::{Value, json};

const IMAGE: &str = concat!("localhost/trimtab:", env!("CARGO_PKG_VERSION"));
/// The built-in service for load, and BusyBox's web server for the kubelet's probes.
const SERVER: &str = "busybox httpd -p 8080 -h /licenses; exec trimtab built-in-service";

pub fn idler(name: &str, resources: Value) -> Value {
    json!({"name": name, "image": IMAGE, "command": ["busybox", "sleep", "inf"], "resources": resources})
}

pub fn server(resources: Value) -> Value {
    let probe = json!({"httpGet": {"path": "/busybox", "port": 8080}, "periodSeconds": 3, "timeoutSeconds": 10});
    let mut server = idler("app", resources);
    server["command"] = json!(["sh", "-c", SERVER]);
    (server["stdin"], server["readinessProbe"]) = (json!(true), probe);
    server
}

pub fn cpu(request: &str, limit: &str) -> Value {
    json!({"requests": {"cpu": request}, "limits": {"cpu": limit}})
}

/// It is labelled `app=NAME`.
pub fn pod(name: &str, annotations: Value, container: Value) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}, "annotations": annotations},
        "spec": {"containers": [container], "terminationGracePeriodSeconds": 3, "automountServiceAccountToken": false},
    })
}

pub fn deployment(pod: &Value) -> Value {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let template = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": metadata["name"]},
        "spec": {"selector": {"matchLabels": metadata["labels"]}, "template": {"metadata": template, "spec": spec}},
    })
}
