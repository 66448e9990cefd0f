//! One stable address in front of the replicas, as a load balancer gives.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use tokio_util::task::AbortOnDropHandle;

use super::Service;

type Replicas = Arc<Mutex<Vec<Service>>>;

pub(super) struct Balancer {
    address: SocketAddr,
    replicas: Replicas,
    _accepting: AbortOnDropHandle<()>,
}

impl Balancer {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("listening on loopback");
        let address = listener.local_addr().expect("reading the port");
        let replicas = Replicas::default();
        let accepting = AbortOnDropHandle::new(tokio::spawn(accept(listener, replicas.clone())));
        Self { address, replicas, _accepting: accepting }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn add(&self, replica: Service) {
        self.replicas.lock().expect("the list is sound").push(replica);
    }
}

/// Takes the replicas in turn. With none awake, it hangs up.
async fn accept(listener: TcpListener, replicas: Replicas) {
    while let Ok((mut client, _)) = listener.accept().await {
        let mut replicas = replicas.lock().expect("the list is sound");
        let Some(index) = replicas.iter().position(Service::is_awake) else { continue };
        let address = replicas[index].address();
        replicas.rotate_left(index + 1);
        tokio::spawn(async move {
            let mut replica = TcpStream::connect(address).await?;
            client.set_nodelay(true)?;
            replica.set_nodelay(true)?;
            tokio::io::copy_bidirectional(&mut client, &mut replica).await
        });
    }
}
