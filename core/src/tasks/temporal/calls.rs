//! Suspended calls. Each is a workflow that no worker runs, and its history is the record's log.
//!
//! Version 1 is the workflow's input, and the server starts one workflow for an id. Each later version is a signal
//! whose request id is made of the version, and the server keeps the first signal with a given request id. Either
//! way one writer wins, and history is read with strong consistency. A call that is done has its workflow
//! terminated, so that the namespace's retention clears it away.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request};
use temporalio_common::protos::temporal::api::common::v1::{Payloads, WorkflowExecution, WorkflowType};
use temporalio_common::protos::temporal::api::enums::v1::WorkflowIdReusePolicy;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    GetWorkflowExecutionHistoryReverseRequest, ListWorkflowExecutionsRequest, SignalWorkflowExecutionRequest,
    StartWorkflowExecutionRequest, TerminateWorkflowExecutionRequest,
};

use super::payload::{pack, unpack};
use super::server::{A_MONTH, MAX_PARALLEL_REQUESTS, PAGE, Server, gather, identity, request_id, wait_until_listed};
use crate::outcome::{Result, error};
use crate::pipeline::{CallRecord, now};
use crate::settings::Seconds;

const KIND: &str = "toolhaft.call";
const SIGNAL: &str = "record";
/// A history may have 50 MB, so a version may take about this much on average.
const BYTES_A_VERSION: usize = 3000;
/// A workflow takes 10,000 signals. The rest are kept for the outcome.
const LAST_RENEWAL: u64 = 9_900;
const WHAT: &str = "this call's record";

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u64,
    writer: String,
    change: Change,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Change {
    Record(Value),
    /// Only the lease is new. Whole records would soon fill the history.
    Until(f64),
}

impl Server {
    fn execution(&self, id: &str) -> Option<WorkflowExecution> {
        Some(WorkflowExecution { workflow_id: self.name_of(id), run_id: String::new() })
    }

    /// Reads the log from its newest entry back to the first that is `enough`.
    async fn log(&self, id: &str, enough: impl Fn(&Entry) -> bool) -> Result<Vec<Entry>> {
        let mut client = self.client().await?;
        let mut entries = Vec::new();
        let mut next_page_token = Vec::new();
        loop {
            let request = GetWorkflowExecutionHistoryReverseRequest {
                namespace: self.namespace(),
                execution: self.execution(id),
                maximum_page_size: if entries.is_empty() { 2 } else { 32 },
                next_page_token,
            };
            let asked = client.get_workflow_execution_history_reverse(Request::new(request));
            let Some(page) = self.request_optional(Code::NotFound, asked).await? else { return Ok(Vec::new()) };
            for event in page.history.unwrap_or_default().events {
                let input = match event.attributes {
                    Some(Attributes::WorkflowExecutionStartedEventAttributes(start)) => start.input,
                    Some(Attributes::WorkflowExecutionSignaledEventAttributes(signal))
                        if signal.signal_name == SIGNAL =>
                    {
                        signal.input
                    }
                    _ => continue,
                };
                entries.push(unpack(input.as_ref())?);
                if entries.last().is_some_and(&enough) {
                    return Ok(entries);
                }
            }
            next_page_token = page.next_page_token;
            if next_page_token.is_empty() {
                return Ok(entries);
            }
        }
    }

    async fn latest(&self, id: &str) -> Result<Option<Value>> {
        let mut log = self.log(id, |entry| matches!(entry.change, Change::Record(_))).await?;
        let Some(Change::Record(mut record)) = log.pop().map(|entry| entry.change) else { return Ok(None) };
        if let Some(Entry { version, change: Change::Until(until), .. }) = log.first() {
            renew(&mut record, *version, *until);
        }
        Ok(Some(record))
    }

    pub(super) async fn call(self: Arc<Self>, id: String) -> Result<Option<CallRecord>> {
        self.latest(&id).await?.map(parse).transpose()
    }

    pub(super) async fn swap(self: Arc<Self>, record: CallRecord) -> Result<bool> {
        let id = &record.id;
        let version = record.version;
        let writer = request_id();
        let new = json!(record);
        let ends = is_done(&new);
        if version == 1 {
            let entry = pack(WHAT, &Entry { version, writer, change: Change::Record(new) })?;
            let is_first = self.open(id, entry).await?;
            // Whoever is told of an approval should find it in the list, on any replica.
            if is_first && record.approval().is_some() {
                let query = format!("WorkflowId = '{}'", self.name_of(id));
                wait_until_listed(|| async { Ok(!self.listed(&query).await?.is_empty()) }).await;
            }
            return Ok(is_first);
        }
        let Some(mut old) = self.latest(id).await?.filter(|old| old["version"] == version - 1) else {
            return Ok(false);
        };
        // The new version is a mere renewal if it differs from the old one only in its lease.
        let mut renewal = None;
        if let Some(until) = new["state"]["until"].as_f64() {
            renew(&mut old, version, until);
            if old == new {
                renewal = Some(until);
            }
        }
        // A whole record now and then bounds how far back a reader goes.
        let whole_every = (new.to_string().len() / BYTES_A_VERSION).max(8) as u64;
        let change = match renewal {
            Some(_) if version > LAST_RENEWAL => {
                return Err(error!(
                    TooLarge,
                    "{id} has renewed its lease as often as Temporal allows. Raise `tasks.lease`."
                ));
            }
            Some(until) if !version.is_multiple_of(whole_every) => Change::Until(until),
            _ => Change::Record(new),
        };
        let entry = pack(WHAT, &Entry { version, writer: writer.clone(), change })?;
        self.append(id, version, entry).await?;
        let mut log = self.log(id, |entry| entry.version <= version).await?;
        let is_ours = match log.pop() {
            Some(written) if written.version == version => written.writer == writer,
            _ => return Err(error!(NotFound, "{id} has been closed in Temporal.")),
        };
        if is_ours && ends {
            self.close(id).await;
        }
        Ok(is_ours)
    }

    async fn open(&self, id: &str, entry: Payloads) -> Result<bool> {
        let request = StartWorkflowExecutionRequest {
            namespace: self.namespace(),
            workflow_id: self.name_of(id),
            workflow_type: Some(WorkflowType { name: KIND.into() }),
            task_queue: Some(self.queue("calls")),
            input: Some(entry),
            identity: identity(),
            request_id: request_id(),
            workflow_id_reuse_policy: WorkflowIdReusePolicy::RejectDuplicate.into(),
            // The delay keeps work from piling up in a queue that nobody reads.
            workflow_start_delay: A_MONTH.try_into().ok(),
            ..Default::default()
        };
        let mut client = self.client().await?;
        let start = client.start_workflow_execution(Request::new(request));
        Ok(self.request_optional(Code::AlreadyExists, start).await?.is_some())
    }

    /// Offers `entry` as `version`. Only reading the log can tell whether another writer came first.
    async fn append(&self, id: &str, version: u64, entry: Payloads) -> Result<()> {
        let request = SignalWorkflowExecutionRequest {
            namespace: self.namespace(),
            workflow_execution: self.execution(id),
            signal_name: SIGNAL.into(),
            input: Some(entry),
            identity: identity(),
            request_id: uuid::Uuid::from_u64_pair(0, version).to_string(),
            ..Default::default()
        };
        let mut client = self.client().await?;
        self.request_optional(Code::NotFound, client.signal_workflow_execution(Request::new(request))).await?;
        Ok(())
    }

    /// Ends the call's workflow. Should this fail, the next listing does it.
    async fn close(&self, id: &str) {
        let request = TerminateWorkflowExecutionRequest {
            namespace: self.namespace(),
            workflow_execution: self.execution(id),
            reason: "The call has ended.".into(),
            identity: identity(),
            ..Default::default()
        };
        if let Ok(mut client) = self.client().await {
            let _ = self.request(client.terminate_workflow_execution(Request::new(request))).await;
        }
    }

    async fn listed(&self, query: &str) -> Result<Vec<String>> {
        let mut client = self.client().await?;
        let mut ids = Vec::new();
        let mut next_page_token = Vec::new();
        loop {
            let (namespace, query) = (self.namespace(), query.into());
            let request = ListWorkflowExecutionsRequest { namespace, page_size: PAGE, next_page_token, query };
            let page = self.request(client.list_workflow_executions(Request::new(request))).await?;
            ids.extend(
                page.executions.into_iter().filter_map(|found| Some(self.own_id(&found.execution?.workflow_id))),
            );
            next_page_token = page.next_page_token;
            if next_page_token.is_empty() {
                return Ok(ids);
            }
        }
    }

    pub(super) async fn undecided(self: Arc<Self>) -> Result<Vec<CallRecord>> {
        let queue = self.queue("calls").name;
        let query = format!("WorkflowType = '{KIND}' AND TaskQueue = '{queue}' AND ExecutionStatus = 'Running'");
        let mut records = Vec::new();
        for ids in self.listed(&query).await?.chunks(MAX_PARALLEL_REQUESTS) {
            records.extend(gather(ids.iter().map(|id| self.clone().if_undecided(id.clone())).collect()).await?);
        }
        records.sort_by(|one, other| one.created_at.total_cmp(&other.created_at));
        Ok(records)
    }

    /// Returns the call if it waits for a decision. It also closes a call of which nothing more can come, since
    /// nobody else looks at those.
    async fn if_undecided(self: Arc<Self>, id: String) -> Result<Option<CallRecord>> {
        let Some(stored) = self.latest(&id).await? else { return Ok(None) };
        let is_done = is_done(&stored);
        let record = parse(stored)?;
        let is_old = |end| self.retention != Seconds::NONE && end < now() - self.retention.as_f64();
        if is_done || record.ends_at().is_some_and(is_old) {
            self.close(&id).await;
        }
        Ok(Some(record).filter(|record| record.approval().is_some_and(|approval| approval.ruling.is_none())))
    }
}

fn parse(record: Value) -> Result<CallRecord> {
    serde_json::from_value(record).map_err(|problem| error!(Unsupported, "Temporal holds a damaged record: {problem}."))
}

fn is_done(record: &Value) -> bool {
    record["state"]["state"] == "done"
}

fn renew(record: &mut Value, version: u64, until: f64) {
    for (pointer, value) in [("/version", json!(version)), ("/state/until", json!(until))] {
        if let Some(old) = record.pointer_mut(pointer) {
            *old = value;
        }
    }
}
