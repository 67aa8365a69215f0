//! Expands a compressed stream on a thread of its own, while the caller parses what came before.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};

const PIECE_BYTES: u64 = 1 << 18;
const PIECES_AHEAD: usize = 8;

pub(super) struct Ahead {
    /// An empty piece is the end.
    pieces: Receiver<io::Result<Vec<u8>>>,
    piece: Cursor<Vec<u8>>,
    has_ended: bool,
}

impl Ahead {
    /// The thread ends with the stream, or when this is dropped.
    pub fn start(open: impl FnOnce() -> Box<dyn Read> + Send + 'static) -> io::Result<Self> {
        let (sender, pieces) = sync_channel(PIECES_AHEAD);
        std::thread::Builder::new().spawn(move || {
            let mut stream = open();
            loop {
                let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
                let outcome = stream.by_ref().take(PIECE_BYTES).read_to_end(&mut piece);
                // The bytes before an error are sound, so they are sent before it.
                if !piece.is_empty() && sender.send(Ok(piece)).is_err() {
                    return;
                }
                if !matches!(outcome, Ok(1..)) {
                    // Send the error, or the empty piece that marks the end. The reader may be gone by now.
                    _ = sender.send(outcome.map(|_| Vec::new()));
                    return;
                }
            }
        })?;
        Ok(Self {
            pieces,
            piece: Cursor::default(),
            has_ended: false,
        })
    }
}

impl Read for Ahead {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.has_ended && self.piece.position() == self.piece.get_ref().len() as u64 {
            let received = self
                .pieces
                .recv()
                .map_err(|_| io::ErrorKind::UnexpectedEof)?;
            self.piece = Cursor::new(received?);
            self.has_ended = self.piece.get_ref().is_empty();
        }
        self.piece.read(buffer)
    }
}
