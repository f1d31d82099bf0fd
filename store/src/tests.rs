//! Seeded property tests for stored logs and their followers.

use simplex_schemas::{
    event::{Delta, Event, Stream},
    mask::{MASKED, Mask},
    record::{Head, Record},
};
use tokio::sync::watch;

use super::{
    records::{Records, TABLES},
    *,
};

const FORMAT: Format = Format { application_id: 1, migrations: &[&[TABLES]] };
const SECRET: &str = "sk-\"secret\"-value";

fn random_text(rng: &mut fastrand::Rng) -> String {
    let pieces = ["a", "é\0\n", "\"\\", r#"{"$blob":"x"}"#, SECRET, &"long ".repeat(1000)];
    (0..rng.usize(..4)).map(|_| *rng.choice(&pieces).unwrap()).collect()
}

fn seal(text: &str, head: &Head) -> Record {
    Record::seal(
        &Event::Note { text: text.into() },
        head,
        Default::default(),
        &Mask::new(&[SECRET.into()]),
    )
}

#[test]
fn logs_in_one_database_come_back_whole_chained_and_masked() {
    let (db, mut rng) = (FORMAT.open(None).unwrap(), fastrand::Rng::with_seed(6));
    let mut written = [Vec::new(), Vec::new()];
    for _ in 0..1500 {
        let (log, text) = (rng.usize(..2), random_text(&mut rng));
        let records = Records { db: &db, log: log as i64 };
        records.insert(&seal(&text, &records.head().unwrap())).unwrap();
        written[log].push(Event::Note { text: text.replace(SECRET, MASKED) });
    }
    Records { db: &db, log: 0 }.delete().unwrap();
    let (records, mut head, mut read) = (Records { db: &db, log: 1 }, Head::default(), Vec::new());
    while head != records.head().unwrap() {
        for record in records.page(head.seq).unwrap() {
            record.verify(&head).unwrap();
            head = record.envelope.head();
            read.push(record.entry().unwrap().event);
        }
    }
    assert_eq!(read, written[1]);
    let long =
        read.iter().filter_map(|e| if let Event::Note { text } = e { Some(text) } else { None });
    let long: std::collections::BTreeSet<_> = long.filter(|text| text.len() >= 4096).collect();
    assert_eq!(
        db.query_row("SELECT count(*) FROM blobs", [], |row| row.get(0)),
        Ok(long.len() as i64)
    );
}

#[test]
fn any_change_to_a_record_is_noticed_by_it_or_by_the_next() {
    let first = seal(&"long ".repeat(1000), &Head::default());
    let second = seal("short", &first.envelope.head());
    let changes: [fn(&mut Record); 10] = [
        |record| record.envelope.seq += 1,
        |record| record.envelope.epoch += 1,
        |record| record.envelope.time += 1,
        |record| record.envelope.kind.push('s'),
        |record| record.envelope.hash.push('0'),
        |record| record.envelope.prev.push('0'),
        |record| record.body.push(' '),
        |record| record.blobs.clear(),
        |record| record.blobs.values_mut().for_each(|text| text.push('!')),
        |record| drop(record.blobs.insert(blake3::hash(b"").to_string(), String::new())),
    ];
    let holds = |first: &Record| {
        first.verify(&Head::default()).is_ok() && second.verify(&first.envelope.head()).is_ok()
    };
    assert!(holds(&first));
    for change in changes {
        let mut changed = first.clone();
        change(&mut changed);
        assert!(!holds(&changed));
    }
}

#[test]
fn a_migration_keeps_the_data_and_an_older_program_then_refuses_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let record = seal("kept", &Head::default());
    Records { db: &FORMAT.open(Some(&path)).unwrap(), log: 0 }.insert(&record).unwrap();
    let newer =
        Format { migrations: &[&[TABLES], &["ALTER TABLE events ADD COLUMN more;"]], ..FORMAT };
    let db = newer.open(Some(&path)).unwrap();
    assert_eq!(Records { db: &db, log: 0 }.page(0).unwrap(), [record]);
    assert_eq!(db.pragma_query_value(None, "synchronous", |row| row.get(0)), Ok(2));
    assert!(matches!(FORMAT.open(Some(&path)), Err(StoreError::Newer { found: 2, known: 1 })));
}

#[tokio::test]
async fn a_follower_at_any_pace_shows_the_end_of_the_current_draft() {
    let mut rng = fastrand::Rng::with_seed(7);
    let live = watch::Sender::new(Live::default());
    let mut follower = Follower::new(live.subscribe(), 0);
    let (mut head, mut draft, mut shown) = (0, String::new(), String::new());
    for step in 0..3000 {
        if rng.usize(..200) == 0 {
            head += 1;
            let ending =
                Event::CompactionStarted { trigger: simplex_schemas::event::Trigger::Manual };
            live.send_modify(|live| live.advance(head, &ending));
            draft.clear();
        }
        let text = format!("{step}é").repeat(if rng.usize(..100) == 0 { 100_000 } else { 1 });
        draft += &text;
        live.send_modify(|live| live.push(Delta { stream: Stream::Text, start: false, text }));
        while rng.usize(..20) == 0 || follower.seq < head {
            match follower.next().await.unwrap() {
                News::Events => follower.seq = head,
                News::Deltas(deltas) => {
                    let [Delta { start, text, .. }] = &deltas[..] else { panic!("not one delta") };
                    shown = if *start { text.clone() } else { shown + text };
                    assert!(draft.ends_with(&shown) && shown.len() >= draft.len().min(500_000));
                    break;
                }
            }
        }
    }
}

#[test]
fn a_reader_that_holds_checkpoints_up_raises_one_alarm_and_the_log_shrinks_after_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let (db, alarm) = (FORMAT.open(Some(&path)).unwrap(), WalAlarm::default());
    let reader = rusqlite::Connection::open(&path).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM blobs").unwrap();
    let write = |number: i64, bytes: i64| {
        db.execute("INSERT INTO blobs VALUES (?, '', zeroblob(?))", [number, bytes]).unwrap();
        alarm.check(&db).is_some()
    };
    assert_eq!([0, 1, 2, 3].map(|number| write(number, 24 << 20)), [false, false, true, false]);
    drop(reader);
    assert_eq!([4, 5].map(|number| write(number, 1)), [false; 2]);
    assert!(std::fs::metadata(folder.path().join("db-wal")).unwrap().len() <= 8 << 20);
}
