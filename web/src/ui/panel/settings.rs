//! A control for each option of an analysis.

use leptos::prelude::*;
use tracewell::analysis::{Setting, SettingKind};

use crate::ui::widgets::picker;

pub type Settings = RwSignal<Vec<(String, String)>>;

/// `default` is what an empty text stands for, if not what the analysis says.
pub fn control(
    setting: &'static Setting,
    settings: Settings,
    default: Option<&'static str>,
) -> AnyView {
    let values = move || {
        settings.with(|all| {
            all.iter()
                .filter(|(name, _)| name == setting.name)
                .map(|(_, value)| value.clone())
                .collect::<Vec<_>>()
        })
    };
    let set = move |values: Vec<&str>| {
        settings.update(|all| {
            all.retain(|(name, _)| name != setting.name);
            all.extend(
                values
                    .into_iter()
                    .filter(|value| !value.is_empty())
                    .map(|value| (setting.name.to_owned(), value.to_owned())),
            );
        });
    };
    let label = setting.name.replace('-', " ");
    match setting.kind {
        SettingKind::Switch => {
            let toggle = move |event| {
                let is_on = event_target_checked(&event);
                set(if is_on { vec!["true"] } else { Vec::new() });
            };
            view! {
                <label title=setting.help>
                    <input type="checkbox" prop:checked=move || !values().is_empty() on:change=toggle />
                    {label}
                </label>
            }
            .into_any()
        }
        SettingKind::Choice(choices) => {
            let chosen = Signal::derive(move || {
                choices
                    .iter()
                    .position(|choice| values().iter().any(|value| value == choice))
                    .unwrap_or(0)
            });
            // The first choice is the default. It is not set, so that an answer that is stored in the file can be used.
            let choose = move |index: usize| {
                set(if index == 0 {
                    Vec::new()
                } else {
                    vec![choices[index]]
                });
            };
            let picker = picker(
                setting.help,
                choices.iter().copied().enumerate().collect(),
                chosen,
                choose,
            );
            view! { <label>{label}{picker}</label> }.into_any()
        }
        SettingKind::Text { placeholder } | SettingKind::List { placeholder } => {
            let is_list = matches!(setting.kind, SettingKind::List { .. });
            let change = move |event| {
                let text = event_target_value(&event);
                set(text
                    .split(|letter| is_list && letter == ',')
                    .map(str::trim)
                    .collect());
            };
            let mut hint = setting.help.to_owned();
            if is_list {
                hint += " (several, with commas)";
            }
            view! {
                <label title=hint>
                    {label}
                    <input
                        class="setting"
                        placeholder=default.unwrap_or(placeholder)
                        prop:value=move || values().join(", ")
                        on:change=change
                    />
                </label>
            }
            .into_any()
        }
        _ => ().into_any(),
    }
}
