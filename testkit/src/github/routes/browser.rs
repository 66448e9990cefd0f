//! The flows that pass through a browser: registering an App from a manifest, and signing in.
//! The person always agrees, so each page redirects at once.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use jiff::SignedDuration;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use url::{Url, form_urlencoded};

use crate::github::auth::{CLIENT_ID, Grant, private_key_pem, random_token};
use crate::github::call::{Answer, Call, OrNotFound, Reply};
use crate::github::shapes::joined;
use crate::github::state::{SignIn, State, now};

pub fn new_app(state: &mut State, call: &Call) -> Answer {
    let manifest: Value =
        serde_json::from_str(call.required("manifest")?).map_err(Reply::invalid)?;
    let (Some(_), Some(back)) = (manifest["url"].as_str(), manifest["redirect_url"].as_str())
    else {
        return Err(Reply::invalid("The manifest needs `url` and `redirect_url`"));
    };
    let code = random_token("");
    let reply = send_back(call, back, &code);
    state.manifests.insert(code, manifest);
    reply
}

/// The stand-in has one App, which takes on the manifest's permissions, events and callbacks.
pub fn convert_manifest(state: &mut State, call: &Call) -> Answer {
    let mut manifest = state.manifests.remove(call.param("code")).or_not_found()?;
    let app = &mut state.app;
    app.public = manifest["public"] == true;
    app.hook_url = manifest["hook_attributes"]["url"].as_str().map(str::to_owned);
    app.permissions =
        serde_json::from_value(manifest["default_permissions"].take()).unwrap_or_default();
    app.events = serde_json::from_value(manifest["default_events"].take()).unwrap_or_default();
    app.callback_urls =
        Some(serde_json::from_value(manifest["callback_urls"].take()).unwrap_or_default());
    let secrets = json!({
        "pem": private_key_pem(),
        "webhook_secret": app.webhook_secret,
        "client_secret": app.client_secret,
    });
    Ok(Reply::created(joined(state.app_json(), secrets)))
}

pub fn authorize(state: &mut State, call: &Call) -> Answer {
    call.query("client_id").filter(|id| *id == CLIENT_ID).or_not_found()?;
    let back = call.query("redirect_uri").unwrap_or_default();
    if state.app.callback_urls.as_ref().is_some_and(|known| !known.iter().any(|url| url == back)) {
        return Err(Reply::error(400, "The redirect_uri is not associated with this application."));
    }
    if !state.app.public && state.outsiders.contains(&state.browser_user) {
        return Err(Reply::not_found());
    }
    let code = random_token("");
    let sign_in = SignIn {
        login: state.browser_user.clone(),
        code_challenge: call.query("code_challenge").map(str::to_owned),
    };
    state.sign_ins.insert(code.clone(), sign_in);
    send_back(call, back, &code)
}

/// Like GitHub, this reports a failure with status 200, and answers with a form unless asked for JSON.
pub fn access_token(state: &mut State, call: &Call) -> Answer {
    let fields = match exchange(state, call) {
        Ok(token) => [("access_token", token), ("token_type", "bearer".to_owned())],
        Err(error) => [("error", error.to_owned()), ("error_description", error.replace('_', " "))],
    };
    Ok(if call.accept.contains("json") {
        Reply::ok(fields.into_iter().collect())
    } else {
        Reply::raw(
            form_urlencoded::Serializer::new(String::new())
                .extend_pairs(fields)
                .finish()
                .into_bytes(),
        )
    })
}

fn exchange(state: &mut State, call: &Call) -> Result<String, &'static str> {
    let given = |name| call.field(name).or(call.query(name)).unwrap_or_default();
    if given("client_id") != CLIENT_ID || given("client_secret") != state.app.client_secret {
        return Err("incorrect_client_credentials");
    }
    let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(given("code_verifier")));
    let proven = |sign_in: &SignIn| {
        sign_in.code_challenge.as_ref().is_none_or(|challenge| *challenge == proof)
    };
    let login =
        state.sign_ins.remove(given("code")).filter(proven).ok_or("bad_verification_code")?.login;
    let grant = Grant {
        repos: state
            .repos
            .values()
            .filter(|repo| repo.role(&login).is_some())
            .map(|repo| repo.name.clone())
            .collect(),
        login,
        permissions: state.app.permissions.clone(),
        expires_at: now() + SignedDuration::from_hours(8),
    };
    Ok(state.issue_token("ghu_", grant))
}

fn send_back(call: &Call, address: &str, code: &str) -> Answer {
    let mut url = Url::parse(address).map_err(Reply::invalid)?;
    url.query_pairs_mut()
        .append_pair("code", code)
        .extend_pairs(call.query("state").map(|state| ("state", state)));
    Ok(Reply::redirect(&url))
}
