//! The pages in headless Chromium.

use testkit::browser::Browser;

use super::*;

const HOSTILE: &str = "<img src=x onerror=hacked=1><script>hacked=1</script>`<b>x</b>`";

#[tokio::test]
async fn a_reader_signs_in_reads_a_plan_and_watches_it_apply() {
    let (w, browser) = tokio::join!(deployed(repository().sign_in()), Browser::start());
    let hostile = NETWORK.replace("one", &format!("'{HOSTILE}'"));
    let pr = w.open([renamed_topic(), ("network.yaml", hostile)]).await;
    let page = plan_page(&pr);

    a_stranger_is_refused(&w, &browser, &page).await;
    w.github.sign_in_as("reader");
    browser.open(&page).await;
    browser.follow("document.querySelector('#trouble .primary').click()").await;
    for expected in ["reader", "Plan: ≤2 to replace", "forces replacement", HOSTILE] {
        assert_mentions(&browser.text().await, expected);
    }
    assert_stayed_text(&browser).await;
    assert_eq!(browser.run("document.querySelectorAll('.graph .edge').length").await, 1);
    let from_the_left = "[...document.querySelectorAll('.graph text:not(.state)')]
        .sort((a, b) => a.getAttribute('x') - b.getAttribute('x')).map(it => it.textContent).join()";
    assert_eq!(browser.run(from_the_left).await, "network,app");
    it_fits_a_phone_and_follows_the_colour_scheme(&browser).await;
    the_filters_work_by_keyboard(&browser, &page).await;

    browser.open(&page).await;
    browser.run("window.neverReloaded = true").await;
    w.aws.fail_execution("app", "Sub", HOSTILE);
    start_a_long_apply(&w, &pr).await;
    browser.until_it_shows("Applying: ").await;
    browser.until("document.getElementById('events').innerText.includes('executing')").await;
    w.aws.finish_execution("network");
    browser.until_it_shows("Apply failed: 1 of 2 stacks applied").await;
    browser.until("document.getElementById('events').innerText.includes('failed <img')").await;
    assert_eq!(browser.run("neverReloaded").await, true);
    assert_stayed_text(&browser).await;

    w.idle().await;
    browser.open(&format!("{}/repos/acme/infra", w.url())).await;
    for expected in ["locked by #1", "reviewer approved", "1 of 2 members applied"] {
        assert_mentions(&browser.text().await, expected);
    }
    assert_stayed_text(&browser).await;
    w.finish().await;
}

async fn a_stranger_is_refused(w: &World, browser: &Browser, page: &str) {
    w.github.sign_in_as("stranger");
    browser.open(page).await;
    let text = browser.text().await;
    assert_mentions(&text, "you cannot read it on GitHub");
    assert!(text.contains("stranger") && !text.contains("network"), "{text}");
    assert_eq!(browser.run("document.cookie").await, "", "no script can read the session");
    browser.run("document.querySelector('header button').click()").await;
    browser.until_it_shows("Sign in with GitHub").await;
}

async fn assert_stayed_text(browser: &Browser) {
    let foreign = "document.querySelectorAll('main :is(img, script, b)').length";
    assert_eq!(browser.run(foreign).await, 0);
    let outside =
        "performance.getEntriesByType('resource').some(it => !it.name.startsWith(origin))";
    assert_eq!(browser.run(outside).await, false);
    assert_eq!(browser.complaints().await, [""; 0]);
}

async fn it_fits_a_phone_and_follows_the_colour_scheme(browser: &Browser) {
    let mut backgrounds = Vec::new();
    for scheme in ["light", "dark"] {
        browser.view(360, scheme).await;
        assert_eq!(browser.run("document.documentElement.scrollWidth").await, 360);
        backgrounds.push(browser.run("getComputedStyle(document.body).backgroundColor").await);
    }
    assert_ne!(backgrounds[0], backgrounds[1]);
}

async fn the_filters_work_by_keyboard(browser: &Browser, page: &str) {
    let shown = "[...document.querySelectorAll('.change h3 .mono')].map(it => it.innerText).join()";
    assert_eq!(browser.run(shown).await, "Sub,Topic");
    for _ in 0..20 {
        if browser.run("document.activeElement.name").await != "q" {
            browser.press("Tab").await;
        }
    }
    for key in [":", "s", "u", "b", "Enter"] {
        browser.press(key).await;
    }
    browser.until(&format!("{shown} == 'Sub'")).await;

    browser.open(page).await;
    browser.run("document.getElementById('node-2').focus()").await;
    browser.press("Enter").await;
    browser.until(&format!("{shown} == 'Topic'")).await;
}
