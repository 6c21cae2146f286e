//! Walks every route in the OpenAPI document, so that a new one cannot forget its tenant or its scope.

use reqwest::Method;

use crate::support::*;

/// What a key with the scope `send` may call. Every other route must refuse it.
const FOR_SEND_KEYS: [&str; 3] = ["POST /messages", "POST /events", " /messages/{external_id}"];
/// What only an operator may call.
const FOR_OPERATORS: [&str; 4] = [" /organisations", " /hosts", " /pools", " /sending"];

/// The least that a schema accepts, so that a request is refused for who makes it and not for its body.
fn sample(schema: &Value, document: &Value) -> Value {
    if let Some(name) = schema["$ref"].as_str() {
        return sample(document.pointer(&name[1..]).unwrap(), document);
    }
    if let Some(choices) = schema["oneOf"].as_array() {
        return sample(&choices[0], document);
    }
    let given =
        [&schema["example"], &schema["examples"][0], &schema["enum"][0]].into_iter().find(|value| !value.is_null());
    let required = schema["required"].as_array().into_iter().flatten();
    given.cloned().unwrap_or_else(|| match schema["type"].as_str() {
        Some("string") => json!("text"),
        Some("integer") => json!(1),
        Some("array") => json!([]),
        _ => required.map(|name| (text(name), sample(&schema["properties"][text(name)], document))).collect(),
    })
}

#[tokio::test]
async fn no_route_serves_a_stranger_another_organisation_or_too_small_a_scope() {
    let world = World::new().await;
    let possessions = Possessions::of(&world).await;
    let audit = world.all("/audit").await;
    let rival = world.organisation("rival", "full").await;
    let sender = world.with_key(world.post("/keys", json!({"scope": "send"})).await);
    let stranger = world.with_key(json!({"key": "pr_unknown"}));
    let document = Answer::to(world.http.get(format!("{}/api/openapi.json", world.base))).await.ok();

    let mut walked = 0;
    for (route, operations) in document["paths"].as_object().unwrap() {
        let route = route.strip_prefix("/api/v1").unwrap();
        let (path, owned) = possessions.path(route);

        for (method, operation) in operations.as_object().unwrap().iter().filter(|(key, _)| *key != "parameters") {
            let method = Method::from_bytes(method.to_uppercase().as_bytes()).unwrap();
            let name = format!("{method} {route}");
            let body = sample(&operation["requestBody"]["content"]["application/json"]["schema"], &document);
            let call = async |api: &Api| Answer::to(api.request(method.clone(), &path).json(&body)).await;

            assert_eq!(call(&stranger).await.status, 401, "{name}");
            if !FOR_SEND_KEYS.iter().any(|allowed| name.contains(allowed)) {
                assert_eq!(call(&sender).await.status, 403, "{name}");
            }
            let answer = call(&rival).await;
            assert_lacks(&answer.body.to_string(), if owned == Some(SECRET) { "\"subject\"" } else { SECRET });
            if FOR_OPERATORS.iter().any(|only| name.contains(only)) && !route.ends_with("/domains") {
                assert_eq!(answer.status, 403, "{name}");
            } else if owned.is_some() {
                assert!(answer.status == 404 || answer.body["data"] == json!([]), "{name}: {answer:?}");
            }
            walked += 1;
        }
    }
    assert!(walked > 50);
    assert_eq!(world.all("/audit").await[2..], audit, "only the rival and the key were made");
}

#[tokio::test]
async fn an_organisation_keeps_an_owner() {
    let world = World::new().await;
    let shop = world.organisation("shop", "full").await;
    let owner = format!("/members/{}", shop.all("/members").await[0]["id"]);
    shop.try_delete(&owner).await.refused(409, "last owner");
    shop.try_patch(&owner, json!({"role": "viewer"})).await.refused(409, "last owner");
    shop.post("/members", json!({"email": "second@shop.example", "role": "owner"})).await;
    shop.try_delete(&owner).await.ok();

    let not_operator = world.with_key(world.post("/keys", json!({"scope": "full"})).await);
    not_operator
        .try_post("/members", json!({"email": "me@example.com", "role": "owner"}))
        .await
        .refused(403, "operator");
}
