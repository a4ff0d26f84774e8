//! Reading a collection, page by page.

use http::Method;
use percent_encoding::utf8_percent_encode;
use serde_json::Value;

use super::Api;
use super::request::{JSON, SEGMENT};
use crate::{Error, Json, Scope};

const PAGE_SIZE: u32 = 100;
const METADATA_PAGE_SIZE: u32 = 500;
const METADATA_ONLY: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

impl Api {
    /// Reads a whole collection, which should be a small one. An empty namespace means all of them.
    pub async fn list(&self, namespace: &str) -> Result<Vec<Value>, Error> {
        self.list_in(&Scope::namespace(namespace)).await
    }

    /// Reads the objects in a scope.
    pub async fn list_in(&self, scope: &Scope) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        let keep = |object| {
            objects.push(object);
            Ok::<_, Error>(())
        };
        self.for_each(scope, keep).await?;
        Ok(objects)
    }

    /// Visits the objects in a scope, with only a page of them in memory.
    pub async fn for_each<E: From<Error>>(
        &self,
        scope: &Scope,
        mut visit: impl FnMut(Value) -> Result<(), E>,
    ) -> Result<(), E> {
        let limit = if self.is_metadata_only {
            METADATA_PAGE_SIZE
        } else {
            PAGE_SIZE
        };

        let mut token = String::new();
        loop {
            let mut page = self.page(scope, limit, &token).await?;
            for item in page.items_mut("items") {
                if let Some(object) = self.as_read(Some(item.take())).await? {
                    visit(object)?;
                }
            }

            token = page.text("metadata.continue").to_owned();
            if token.is_empty() {
                return Ok(());
            }
        }
    }

    /// How many objects a namespace has, or with an empty name all namespaces. Only one is read.
    pub async fn count(&self, namespace: &str) -> Result<u64, Error> {
        let page = self.page(&Scope::namespace(namespace), 1, "").await?;
        let remaining = page.at("metadata.remainingItemCount").as_u64();
        Ok(page.items("items").len() as u64 + remaining.unwrap_or(0))
    }

    async fn page(&self, scope: &Scope, limit: u32, token: &str) -> Result<Value, Error> {
        let collection = self.collection(scope.namespace.as_deref().unwrap_or_default());
        let mut url = format!("{collection}?limit={limit}");
        let parameters = [
            ("labelSelector", scope.labels.as_deref()),
            ("fieldSelector", scope.fields.as_deref()),
            ("continue", Some(token)),
        ];
        for (name, value) in parameters {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                url += &format!("&{name}={}", utf8_percent_encode(value, SEGMENT));
            }
        }

        let accepted = if self.is_metadata_only {
            METADATA_ONLY
        } else {
            JSON
        };
        self.call(Method::GET, url, accepted, None).await
    }
}
